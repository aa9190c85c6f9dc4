#include "dataplane/kernel/unix_sockets.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>

#include "dataplane/descriptor.hpp"

namespace isthmus::kernel {

void remove_dead_socket(const std::string& path) {
    sockaddr_un address{.sun_family = AF_UNIX};
    struct stat status{};
    if (path.size() >= sizeof address.sun_path || lstat(path.c_str(), &status) != 0 || !S_ISSOCK(status.st_mode)) {
        return;
    }
    path.copy(address.sun_path, path.size());
    // A live listener turns a datagram socket away with another error, and never hears of the attempt.
    const Descriptor probe{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 &&
        errno == ECONNREFUSED) {
        unlink(path.c_str());
    }
}

}  // namespace isthmus::kernel
