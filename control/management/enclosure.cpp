#include "control/management/enclosure.hpp"

#include <sys/socket.h>

#include <array>

#include "lib/base/bits.hpp"

namespace isthmus {
namespace {

struct Message {
    explicit Message(std::string& text) : data{text.data(), text.size()} {}
    Message(const Message&) = delete;
    Message& operator=(const Message&) = delete;

    iovec data;
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
    msghdr header{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

}  // namespace

void send_enclosing(const Descriptor& connection, std::string text, const Descriptor* enclosure) {
    Message message{text};
    if (cmsghdr* const rights = CMSG_FIRSTHDR(&message.header); enclosure != nullptr) {
        rights->cmsg_len = CMSG_LEN(sizeof(int));
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        store(CMSG_DATA(rights), enclosure->get());
    } else {
        message.header.msg_controllen = 0;
    }
    sendmsg(connection.get(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
}

Result<Enclosing> receive_enclosing(const Descriptor& connection) {
    constexpr std::size_t longest = 4096;
    Enclosing received{std::string(longest, '\0'), Descriptor{}};
    Message message{received.text};
    const ssize_t size = recvmsg(connection.get(), &message.header, MSG_CMSG_CLOEXEC);
    if (size < 0) {
        return tl::unexpected(Error{system_cause()});
    }
    received.text.resize(size);
    if (const cmsghdr* const rights = CMSG_FIRSTHDR(&message.header);
        rights != nullptr && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof(int))) {
        received.enclosure = Descriptor{load<int>(CMSG_DATA(rights))};
    }
    return received;
}

}  // namespace isthmus
