#include "control/neighbor/announcer.hpp"

#include "lib/neighbor/arp.hpp"
#include "lib/neighbor/discovery.hpp"

namespace isthmus {
namespace {

// As RFC 4861 section 7.2.6 allows.
constexpr unsigned rounds = 3;
constexpr Duration interval = std::chrono::seconds{1};
// Thousands of interfaces come up together, and must not overrun the ring to the worker.
constexpr Duration spacing = std::chrono::microseconds{50};

void announce(const Interface& interface, const Station& own, const IpAddress& address) {
    if (address.is_ipv4()) {
        interface.link->send_to_group(own.entry, IpAddress::from_ipv4(0xffffffff), EtherType::arp,
                                      build_arp({.sender_link = own.address, .sender = address, .target = address}));
    } else {
        interface.link->send_to_group(own.entry, all_nodes, EtherType::ipv6,
                                      build_discovery({.type = Discovery::Type::advertisement,
                                                       .source = address,
                                                       .destination = all_nodes,
                                                       .target = address,
                                                       .link = own.address,
                                                       .router = !interface.is_underlay,
                                                       .overrides = true}));
    }
}

}  // namespace

Announcer::Announcer(EventLoop& loop, const Interfaces& interfaces)
    : interfaces_(interfaces), timer_(loop, [this] { on_timer(); }) {}

void Announcer::start(InterfaceId interface) {
    rounds_left_[interface] = rounds;
    deadlines_.set(interface, EventLoop::now());
    timer_.fire_at(deadlines_.earliest());
}

void Announcer::on_timer() {
    const Instant now = EventLoop::now();
    if (const auto id = deadlines_.take_due(now); id && interfaces_[*id].link->is_up()) {
        const Interface& interface = interfaces_[*id];
        for (const Station& own : interface.link->stations()) {
            for (const Prefix& address : interface.addresses) {
                announce(interface, own, address.address);
            }
        }
        if (--rounds_left_[*id] > 0) {
            deadlines_.set(*id, now + interval);
        }
    }
    if (const auto next = deadlines_.earliest()) {
        timer_.fire_at(std::max(*next, now + spacing));
    }
}

}  // namespace isthmus
