#include "dataplane/ethernet/packet_sockets.hpp"

#include <linux/if_packet.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <limits>

namespace isthmus {
namespace {

thread_local PacketSockets* probing = nullptr;

int set_option(int socket, int level, int name, const void* value, socklen_t size) {
    return static_cast<int>(syscall(SYS_setsockopt, socket, level, name, value, size));
}

// With its send ring full the driver waits in poll(), without a timeout, until the socket is writable. Frames that the
// interface does not complete count against the send buffer, so a stalled link would stop the worker and all its ports.
// Without that limit the ring is the only one, and the driver returns.
void lift_send_limit(int socket) {
    const int size = std::numeric_limits<int>::max() / 2;  // the kernel doubles it
    set_option(socket, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof size);
}

}  // namespace

PacketSockets PacketSockets::opened_by(const std::function<void()>& probe) {
    PacketSockets sockets;
    probing = &sockets;
    probe();
    probing = nullptr;
    return sockets;
}

int PacketSockets::join_fanout(int socket) {
    // The first has the kernel choose a free group, and the others join that.
    std::uint32_t fanout = (PACKET_FANOUT_HASH | PACKET_FANOUT_FLAG_UNIQUEID) << 16;
    socklen_t size = sizeof fanout;
    if (!sockets_.empty() && getsockopt(sockets_.front(), SOL_PACKET, PACKET_FANOUT, &fanout, &size) != 0) {
        return -1;
    }
    sockets_.push_back(socket);
    return set_option(socket, SOL_PACKET, PACKET_FANOUT, &fanout, sizeof fanout);
}

std::uint64_t PacketSockets::missed() const {
    for (const int socket : sockets_) {
        tpacket_stats since_last_read{};
        socklen_t size = sizeof since_last_read;
        getsockopt(socket, SOL_PACKET, PACKET_STATISTICS, &since_last_read, &size);
        missed_ += since_last_read.tp_drops;
    }
    return missed_;
}

}  // namespace isthmus

// Takes the place of the C library's, for the driver too. Outside opened_by() it changes nothing.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int setsockopt(int socket, int level, int name, const void* value, socklen_t size) noexcept {
    if (isthmus::probing != nullptr && level == SOL_PACKET && name == PACKET_TX_RING) {
        isthmus::lift_send_limit(socket);
    }
    if (isthmus::probing != nullptr && level == SOL_PACKET && name == PACKET_FANOUT) {
        return isthmus::probing->join_fanout(socket);
    }
    return isthmus::set_option(socket, level, name, value, size);
}
