#include "dataplane/ip/proxy_requests.hpp"
#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/dhcp/relaying.hpp"
#include "lib/multicast/group_messages.hpp"
#include "lib/neighbor/discovery.hpp"
#include "lib/neighbor/router_messages.hpp"

namespace isthmus {
namespace {

/// OSPF, BGP, and BFD over one hop or several.
bool is_routing_protocol(const IpPacket& ip) {
    if (ip.is_later_fragment || ip.payload.size() < 2 * sizeof(Be16)) {
        return false;
    }
    const std::uint16_t from = load<Be16>(ip.payload.data()).value();
    const std::uint16_t to = load<Be16>(&ip.payload[sizeof(Be16)]).value();
    return ip.protocol == IpProtocol::ospf || (ip.protocol == IpProtocol::tcp && (from == 179 || to == 179)) ||
           (ip.protocol == IpProtocol::udp && (to == 3784 || to == 4784));
}

EventClass class_of(const Worker& worker, const Packet& packet) {
    // A chain does not parse from its first segment, and none of the other classes is that long.
    const auto ip = parse_ip(head_of(packet.mbuf));
    if (ip && is_discovery(*ip)) {
        return class_of_resolution(worker, packet);
    }
    if (ip && is_router_solicitation(*ip)) {
        return EventClass::router_solicitation;
    }
    if (ip && dhcp::is_for_server_port(*ip)) {
        return EventClass::dhcp;
    }
    if (ip && is_group_report(*ip)) {
        return EventClass::group_report;
    }
    if (ip && is_routing_protocol(*ip)) {
        return EventClass::routing;
    }
    return ip && is_group_query(*ip) ? EventClass::group_query : EventClass::local;
}

}  // namespace

void ip_local(Worker& worker, const Packet& packet) {
    const EventClass event_class = class_of(worker, packet);
    const event::Arrived arrived{packet};
    // Keepalives need a class that no ping or file copy can exhaust. A flood of updates shares the common one.
    if (event_class != EventClass::routing) {
        worker.punt(event_class, arrived, packet.mbuf);
    } else if (worker.tell_control(event_class, arrived, packet.mbuf->nb_segs)) {
        worker.punt(EventClass::local, arrived, packet.mbuf);
    }
}

}  // namespace isthmus
