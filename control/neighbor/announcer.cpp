#include "control/neighbor/announcer.hpp"

#include "control/pacing.hpp"
#include "lib/neighbor/arp.hpp"
#include "lib/neighbor/discovery.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

// Between rounds. As RFC 4861 section 7.2.6 allows.
constexpr std::array<Duration, 2> own_pauses{1s, 1s};
// A host on IPoIB that misses these sends to the former master until its entry expires, so they come sooner and more
// often. The early ones also overrule an answer that the former master gave at the last moment.
constexpr std::array<Duration, 6> virtual_pauses{50ms, 200ms, 750ms, 1s, 3s, 5s};
// A rival may be the next master, whose advertisement is still on its way. Two masters must not make a storm either.
constexpr Duration before_answering_rival = 1s;

void announce(const Interface& interface, const Station& own, const IpAddress& address) {
    const LinkAddress link = interface.link_address_for(address, own);
    if (address.is_ipv4()) {
        interface.link->send_to_group(own.entry, limited_broadcast, EtherType::arp,
                                      build_arp({.sender_link = link, .sender = address, .target = address}));
    } else {
        interface.link->send_to_group(own.entry, all_nodes, EtherType::ipv6,
                                      build_discovery({.type = Discovery::Type::advertisement,
                                                       .source = address,
                                                       .destination = all_nodes,
                                                       .target = address,
                                                       .link = link,
                                                       .router = !interface.is_underlay,
                                                       .overrides = true}));
    }
}

std::vector<IpAddress> addresses_of(const Interface& interface, Announcer::Subject subject) {
    std::vector<IpAddress> addresses;
    if (subject == Announcer::Subject::own_addresses) {
        std::ranges::transform(interface.addresses, std::back_inserter(addresses), &Prefix::address);
        return addresses;
    }
    for (const VirtualAddress& each : interface.virtual_addresses) {
        if (!each.is_leaving) {
            addresses.push_back(each.address);
        }
    }
    return addresses;
}

}  // namespace

Announcer::Announcer(EventLoop& loop, const Interfaces& interfaces)
    : interfaces_(interfaces), timer_(loop, [this] { on_timer(); }), rival_timer_(loop, [this] { on_rival_timer(); }) {}

void Announcer::start(InterfaceId interface, Subject subject) {
    if (addresses_of(interfaces_[interface], subject).empty()) {
        return;
    }
    rounds_done_[{interface, subject}] = 0;
    deadlines_.set({interface, subject}, EventLoop::now());
    timer_.fire_at(deadlines_.earliest());
}

// A rival may yield or fail without ever being heard in the election, so whoever remains must have the last word.
void Announcer::answer_rival(InterfaceId interface) {
    if (contested_.empty()) {
        rival_timer_.fire_in(before_answering_rival);
    }
    contested_.insert(interface);
}

void Announcer::on_rival_timer() {
    for (const InterfaceId interface : std::exchange(contested_, {})) {
        start(interface, Subject::virtual_addresses);
    }
}

void Announcer::on_timer() {
    const Instant now = EventLoop::now();
    if (const auto key = deadlines_.take_due(now); key && interfaces_[key->first].link->is_up()) {
        const Interface& interface = interfaces_[key->first];
        for (const Station& own : interface.link->stations()) {
            for (const IpAddress& address : addresses_of(interface, key->second)) {
                announce(interface, own, address);
            }
        }
        using Pauses = std::span<const Duration>;
        const Pauses pauses = key->second == Subject::own_addresses ? Pauses{own_pauses} : Pauses{virtual_pauses};
        if (const std::size_t round = rounds_done_[*key]++; round < pauses.size()) {
            deadlines_.set(*key, now + pauses[round]);
        }
    }
    fire_paced(timer_, deadlines_.earliest(), now);
}

}  // namespace isthmus
