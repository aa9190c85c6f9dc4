#include "dataplane/ip/vrrp_input.hpp"

#include "dataplane/worker/worker.hpp"
#include "lib/vrrp/advertisement.hpp"

namespace isthmus {

void vrrp_input(Worker& worker, const Packet& packet) {
    const std::vector<std::uint8_t>& ids = worker.tables().interface(packet.interface).duties.vrrp_ids;
    if (ids.empty()) {
        worker.drop(packet.mbuf, Drop::vrrp_not_for_us);
    } else if (const auto ip = parse_ip(head_of(packet.mbuf)); !ip || !vrrp::is_advertisement(*ip)) {
        worker.drop(packet.mbuf, Drop::vrrp_malformed);
    } else if (const auto advertisement = vrrp::parse_advertisement(*ip, ids); !advertisement) {
        worker.drop(packet.mbuf, advertisement.error());
    } else {
        worker.punt(EventClass::vrrp, event::Arrived{packet}, packet.mbuf);
    }
}

}  // namespace isthmus
