#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/multicast/group_messages.hpp"
#include "lib/neighbor/discovery.hpp"

namespace isthmus {
namespace {

EventClass class_of(const Packet& packet) {
    // A chain does not parse from its first segment, and none of the other classes is that long.
    const auto ip = parse_ip(head_of(packet.mbuf));
    if (ip && is_discovery(*ip)) {
        return EventClass::resolution;
    }
    return ip && is_group_query(*ip) ? EventClass::group_query : EventClass::local;
}

}  // namespace

void ip_local(Worker& worker, const Packet& packet) {
    worker.punt(class_of(packet), event::Arrived{packet}, packet.mbuf);
}

}  // namespace isthmus
