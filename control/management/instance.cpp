#include "control/management/instance.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>

#include <cstring>

#include "lib/base/format.hpp"

namespace isthmus {
namespace {

std::string runtime_directory() {
    if (geteuid() == 0) {
        return "/run/isthmus";
    }
    const char* const own = std::getenv("XDG_RUNTIME_DIR");
    return own != nullptr && access(own, W_OK) == 0 ? fmt::format("{}/isthmus", own)
                                                    : fmt::format("/tmp/isthmus-{}", geteuid());
}

Result<> make_private(const std::string& directory) {
    struct stat status{};
    if ((mkdir(directory.c_str(), S_IRWXU) != 0 && errno != EEXIST) || lstat(directory.c_str(), &status) != 0) {
        return fail("cannot create {}: {}; make it for this user", directory, system_cause());
    }
    return check_private_directory(directory, status);
}

}  // namespace

Result<> check_private_directory(const std::string& directory, const struct stat& status) {
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
        return fail("{} is not a directory that only this user can write to; remove it", directory);
    }
    return {};
}

Result<sockaddr_un> management_address(const std::string& instance) {
    sockaddr_un address{.sun_family = AF_UNIX};
    const std::string path = fmt::format("{}/{}.sock", runtime_directory(), instance);
    if (path.size() >= sizeof address.sun_path) {
        return fail("the socket's path is too long: {}", path);
    }
    path.copy(address.sun_path, path.size());
    return address;
}

Result<InstanceLock> InstanceLock::take(const std::string& instance) {
    const std::string directory = runtime_directory();
    if (const auto made = make_private(directory); !made) {
        return failure_of(made);
    }
    std::string path = fmt::format("{}/{}.lock", directory, instance);
    while (true) {
        Descriptor file{open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR)};
        if (!file) {
            return fail("cannot open {}: {}", path, system_cause());
        }
        if (flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
            return fail("an instance named {} is running; stop it, or give this one another `name`", instance);
        }
        // The last holder may have removed the file between our opening and locking it.
        if (struct stat status{}; fstat(file.get(), &status) != 0 || status.st_nlink != 0) {
            return InstanceLock{std::move(file), std::move(path)};
        }
    }
}

InstanceLock::~InstanceLock() {
    if (file_) {
        unlink(path_.c_str());
    }
}

}  // namespace isthmus
