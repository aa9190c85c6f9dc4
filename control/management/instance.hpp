// An instance's name, and the files that go with it.
#pragma once

#include <sys/stat.h>
#include <sys/un.h>

#include "dataplane/descriptor.hpp"
#include "lib/base/result.hpp"

namespace isthmus {

/// /run/isthmus/NAME.sock for root, and the same under $XDG_RUNTIME_DIR or /tmp for other users.
Result<sockaddr_un> management_address(const std::string& instance);

/// Whoever else could write there could put a socket in the place of ours.
Result<> check_private_directory(const std::string& directory, const struct stat& status);

/// Holds a name against other processes. The kernel lets go when the process dies, however it dies.
class InstanceLock {
public:
    static Result<InstanceLock> take(const std::string& instance);
    InstanceLock(InstanceLock&&) = default;
    ~InstanceLock();

private:
    InstanceLock(Descriptor file, std::string path) : file_(std::move(file)), path_(std::move(path)) {}

    Descriptor file_;
    std::string path_;
};

}  // namespace isthmus
