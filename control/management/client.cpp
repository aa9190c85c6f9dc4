#include "control/management/client.hpp"

#include <sys/socket.h>

#include <array>
#include <cstring>

#include "control/management/instance.hpp"
#include "lib/base/format.hpp"

namespace isthmus {

Result<Descriptor> send_request(const std::string& instance, const std::string& request,
                                std::chrono::seconds patience) {
    const auto address = management_address(instance);
    if (!address) {
        return failure_of(address);
    }
    Descriptor link{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    const timeval timeout{.tv_sec = patience.count()};
    setsockopt(link.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(link.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    if (connect(link.get(), reinterpret_cast<const sockaddr*>(&*address), sizeof *address) != 0) {
        return fail(
            "no gateway named {} is running for this user ({}: {}); name one with --instance, and run this as "
            "the user that runs it",
            instance, std::string_view{address->sun_path}, system_cause());
    }
    // Anyone can make a folder in /tmp before its owner does.
    ucred server{};
    socklen_t size = sizeof server;
    if (getsockopt(link.get(), SOL_SOCKET, SO_PEERCRED, &server, &size) != 0 ||
        (server.uid != geteuid() && server.uid != 0)) {
        return fail("another user listens on {}; remove its folder", std::string_view{address->sun_path});
    }
    const std::string line = request + "\n";
    if (send(link.get(), line.data(), line.size(), MSG_NOSIGNAL) < 0) {
        return fail("the gateway did not answer: {}", system_cause());
    }
    return link;
}

Result<std::string> ask_gateway(const std::string& instance, const std::string& request,
                                std::chrono::seconds patience) {
    const Result<Descriptor> link = send_request(instance, request, patience);
    if (!link) {
        return failure_of(link);
    }
    std::string answer;
    std::array<char, 65536> piece{};
    ssize_t size = 0;
    while ((size = read(link->get(), piece.data(), piece.size())) > 0) {
        answer.append(piece.data(), size);
    }
    if (!answer.ends_with('\n')) {
        return fail("the gateway did not answer: {}", size < 0 ? system_cause() : "it closed the connection");
    }
    return answer;
}

}  // namespace isthmus
