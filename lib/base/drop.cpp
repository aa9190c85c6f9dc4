#include "lib/base/drop.hpp"

#include <algorithm>
#include <array>

namespace isthmus {
namespace {

struct Reason {
    Drop drop;
    std::string_view name;
    std::string_view description;
};

constexpr std::array reasons{
    Reason{Drop::device_rx_missed, "device_rx_missed", "The device had no room or no buffer for an arriving frame."},
    Reason{Drop::device_rx_error, "device_rx_error", "The device reported a receive error."},
    Reason{Drop::device_tx_error, "device_tx_error", "The device reported a send error."},
    Reason{Drop::tx_queue_full, "tx_queue_full",
           "The device did not take the frame: its queue is full or its link is down."},
    Reason{Drop::handover_full, "handover_full", "The ring to the worker that was to take the packet was full."},
    Reason{Drop::no_buffer, "no_buffer", "No packet buffer was free for a header, a fragment or a copy."},
    Reason{Drop::burst_full, "burst_full", "One burst of multicast had more receivers than a worker takes at once."},
    Reason{Drop::completion_error, "completion_error",
           "An adapter failed a send or a receive. The log names the cause."},
    Reason{Drop::queue_pair_down, "queue_pair_down",
           "The adapter's queue pair was stopped or restarted before the packet was known to have left."},
    Reason{Drop::frame_truncated, "frame_truncated", "The frame ends within its Ethernet or VLAN header."},
    Reason{Drop::unknown_vlan, "unknown_vlan", "The port has no interface or GID entry in the frame's VLAN."},
    Reason{Drop::foreign_mac, "foreign_mac", "The frame is for another station's MAC."},
    Reason{Drop::unknown_ether_type, "unknown_ether_type",
           "The packet is not IPv4, IPv6 or ARP, or on an ib-lab port not InfiniBand."},
    Reason{Drop::transport_truncated, "transport_truncated",
           "The InfiniBand or RoCE packet is shorter than its headers or its stated length."},
    Reason{Drop::transport_malformed, "transport_malformed",
           "An InfiniBand or RoCE header has a wrong version, length or checksum, or IP options, or is a fragment."},
    Reason{Drop::no_gid_entry, "no_gid_entry",
           "No GID entry has the packet's destination MAC or LID, VLAN, RoCE version and GID."},
    Reason{Drop::source_unreachable, "source_unreachable",
           "The sender cannot be reached through the GID entry that its packet matched."},
    Reason{Drop::bad_icrc, "bad_icrc", "The invariant CRC is wrong."},
    Reason{Drop::bad_vcrc, "bad_vcrc", "The variant CRC of a native InfiniBand packet is wrong."},
    Reason{Drop::unsupported_opcode, "unsupported_opcode",
           "The packet is neither an unreliable datagram nor part of a reliable connection."},
    Reason{Drop::unknown_qp, "unknown_qp", "No queue pair has the destination QPN."},
    Reason{Drop::gid_not_accepted, "gid_not_accepted",
           "The queue pair does not accept the GID entry that the packet matched."},
    Reason{Drop::group_not_attached, "group_not_attached",
           "No queue pair is attached to the group in this VLAN and RoCE version."},
    Reason{Drop::bad_pkey, "bad_pkey", "The P_Key is of another partition, or both ends are limited members."},
    Reason{Drop::bad_qkey, "bad_qkey", "The Q_Key is not the link's."},
    Reason{Drop::payload_too_long, "payload_too_long", "The datagram is larger than the link's InfiniBand MTU."},
    Reason{Drop::own_multicast, "own_multicast", "Our own multicast came back."},
    Reason{Drop::stale_gid_entry, "stale_gid_entry", "The GID entry was removed while the packet was on its way."},
    Reason{Drop::not_connected, "not_connected", "The packet is for a connection that has failed."},
    Reason{Drop::wrong_peer, "wrong_peer", "The packet does not come from the other end of its connection."},
    Reason{Drop::out_of_sequence, "out_of_sequence",
           "An earlier packet of the connection is missing. Both will be sent again."},
    Reason{Drop::duplicate_packet, "duplicate_packet", "The connection has had this packet already."},
    Reason{Drop::receiver_not_ready, "receiver_not_ready",
           "There is no room for another message now. It will be sent again."},
    Reason{Drop::invalid_request, "invalid_request",
           "A request has a wrong opcode, order or length, which ends its connection."},
    Reason{Drop::access_violation, "access_violation",
           "A request has a wrong key, range or right, which ends its connection."},
    Reason{Drop::unexpected_response, "unexpected_response",
           "An acknowledgement or a Read response is late, or fits no request."},
    Reason{Drop::connection_queue_full, "connection_queue_full",
           "Too many messages were waiting for their acknowledgement."},
    Reason{Drop::connection_lost, "connection_lost",
           "The connection ended before the message was known to be complete."},
    Reason{Drop::injected_fault, "injected_fault", "The port's 'faults' asked for this loss."},
    Reason{Drop::management_unsupported, "management_unsupported",
           "A packet for QP0, or a management datagram that the link layer does not carry."},
    Reason{Drop::no_connection_manager, "no_connection_manager", "A connection request arrived, and nothing listens."},
    Reason{Drop::cm_overloaded, "cm_overloaded", "Too many connection requests are being handled already."},
    Reason{Drop::mad_malformed, "mad_malformed", "A management datagram is short, or does not answer what was asked."},
    Reason{Drop::mad_unsolicited, "mad_unsolicited",
           "A management datagram is no answer to an open request: it is late, repeated or not from the manager."},
    Reason{Drop::lab_status_malformed, "lab_status_malformed",
           "A port status frame from the lab's switch makes no sense."},
    Reason{Drop::ipoib_truncated, "ipoib_truncated", "The datagram ends within its IPoIB header."},
    Reason{Drop::ip_truncated, "ip_truncated", "The IP packet is shorter than its header or its stated length."},
    Reason{Drop::ip_bad_header, "ip_bad_header", "The IP version, a length or an option is wrong."},
    Reason{Drop::ip_bad_checksum, "ip_bad_checksum", "The IPv4 header checksum is wrong."},
    Reason{Drop::ip_bad_source, "ip_bad_source",
           "The source is a multicast, broadcast, loopback, unspecified or IPv4-mapped address."},
    Reason{Drop::ip_bad_destination, "ip_bad_destination",
           "The destination is a loopback, unspecified or IPv4-mapped address."},
    Reason{Drop::ip_source_route, "ip_source_route", "The packet has a source route option."},
    Reason{Drop::ipv6_disabled, "ipv6_disabled", "IPv6 is off on the interface."},
    Reason{Drop::not_forwarded, "not_forwarded", "Broadcast and multicast are not forwarded."},
    Reason{Drop::not_for_us, "not_for_us",
           "The packet is not for one of our addresses, and may not be forwarded from where it arrived."},
    Reason{Drop::beyond_scope, "beyond_scope", "A packet with a link-local address may not leave its link."},
    Reason{Drop::no_route, "no_route", "No route matches the destination."},
    Reason{Drop::route_blackhole, "route_blackhole", "The route is a blackhole. The sender is not told."},
    Reason{Drop::route_unreachable, "route_unreachable", "The route says that the destination is unreachable."},
    Reason{Drop::route_prohibit, "route_prohibit", "The route says that the destination is prohibited."},
    Reason{Drop::ttl_exceeded, "ttl_exceeded", "The TTL or hop limit ran out."},
    Reason{Drop::partition_closed, "partition_closed", "Forwarding between these IPoIB interfaces is not configured."},
    Reason{Drop::access_denied, "access_denied",
           "The access list of the interface where it arrived does not allow it."},
    Reason{Drop::reverse_path, "reverse_path", "No route leads back to its source, or none through that interface."},
    Reason{Drop::too_big, "too_big", "The packet exceeds the MTU and may not be fragmented."},
    Reason{Drop::interface_down, "interface_down", "The interface has not joined its link."},
    Reason{Drop::unresolved, "unresolved", "The next hop, its path or the group could not be resolved."},
    Reason{Drop::hold_queue_full, "hold_queue_full", "Too many packets were waiting for resolution."},
    Reason{Drop::control_rate_limited, "control_rate_limited",
           "Packets of this class came faster than the control thread accepts them."},
    Reason{Drop::control_ring_full, "control_ring_full", "The ring to the control thread was full."},
    Reason{Drop::command_ring_full, "command_ring_full", "The ring from the control thread was full."},
    Reason{Drop::arp_malformed, "arp_malformed",
           "The ARP packet is short, or has a wrong type, length, operation or sender."},
    Reason{Drop::arp_not_for_us, "arp_not_for_us",
           "The ARP packet concerns neither our addresses nor a known neighbour."},
    Reason{Drop::nd_malformed, "nd_malformed", "The neighbour discovery message fails the checks of RFC 4861."},
    Reason{Drop::nd_not_for_us, "nd_not_for_us",
           "The neighbour discovery message concerns neither our addresses nor a known neighbour."},
    Reason{Drop::address_conflict, "address_conflict", "Another station claims one of our addresses."},
    Reason{Drop::icmp_malformed, "icmp_malformed", "The ICMP, IGMP or MLD message is short or has a wrong checksum."},
    Reason{Drop::dhcp_malformed, "dhcp_malformed",
           "The DHCP message is short, or has a wrong checksum, operation, address length or option."},
    Reason{Drop::dhcp_request_refused, "dhcp_request_refused",
           "The DHCP request has passed too many relays, or claims to have passed one that it cannot have."},
    Reason{Drop::dhcp_reply_refused, "dhcp_reply_refused",
           "The DHCP reply is not from a server of the interface that it names, or came from the wrong side."},
    Reason{Drop::reassembly_failed, "reassembly_failed",
           "Fragments for one of our addresses overlapped, were too many or did not all arrive."},
    Reason{Drop::host_interface_down, "host_interface_down",
           "The packet is for the machine's own stack, but the host interface is down or has been deleted."},
    Reason{Drop::host_bad_source, "host_bad_source",
           "The machine sent a packet into a host interface from an address that no host interface of that VRF has."},
    Reason{Drop::no_listener, "no_listener", "The packet is for one of our addresses, and nothing here takes it."},
};
static_assert(reasons.size() == drop_count &&
              std::ranges::adjacent_find(reasons, std::ranges::greater_equal{}, &Reason::drop) == reasons.end());

}  // namespace

std::string_view name_of(Drop drop) {
    return reasons.at(static_cast<std::size_t>(drop)).name;
}

std::string_view describe(Drop drop) {
    return reasons.at(static_cast<std::size_t>(drop)).description;
}

}  // namespace isthmus
