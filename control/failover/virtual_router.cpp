#include "control/failover/virtual_router.hpp"

#include <algorithm>

#include "control/link/ethernet_link.hpp"
#include "control/log.hpp"
#include "control/network.hpp"
#include "lib/neighbor/discovery.hpp"

namespace isthmus {
namespace {

using vrrp::Election;

}  // namespace

VirtualRouter::VirtualRouter(EventLoop& loop, Network& network, std::function<void()> on_change)
    : network_(network),
      on_change_(std::move(on_change)),
      timer_(loop, [this] { carry_out(election_.expire(EventLoop::now())); }) {}

void VirtualRouter::configure(config::FailoverGroup settings, const InterfaceIds& ids) {
    settings_ = std::move(settings);
    interface_ = ids.at(settings_.interface);
    dissenters_.clear();
    members_.clear();
    for (const std::string& name : settings_.tracked) {
        members_.try_emplace(ids.at(name));
    }
    for (const auto& [name, addresses] : settings_.addresses) {
        members_[ids.at(name)] = addresses;
    }
}

void VirtualRouter::review(bool is_drained, const std::string& gateway_fault) {
    using enum Election::Stance;
    is_drained_ = is_drained;
    gateway_fault_ = gateway_fault;
    const Instant now = EventLoop::now();
    const Election::Actions on_settings = election_.configure(settings_.election, now);
    const Election::Actions on_stance =
        election_.set_stance(!fault().empty() ? unfit : (is_drained ? unwilling : candidate), now);
    carry_out(on_stance.advertise ? on_stance : on_settings);
}

void VirtualRouter::resign() {
    if (election_.set_stance(Election::Stance::unfit, EventLoop::now()).advertise) {
        advertise(vrrp::resignation);
    }
}

// One that lists other addresses still counts, as to ignore it would make two masters (RFC 9568 section 7.1).
std::optional<Drop> VirtualRouter::hear(const vrrp::Advertisement& heard) {
    const Family family = heard.source.family();
    const std::vector<IpAddress> addresses = addresses_in(family);
    if (addresses.empty()) {
        return Drop::vrrp_not_for_us;
    }
    if (heard.source == source_in(family)) {
        return Drop::own_multicast;
    }
    ++counts_.received;
    if (heard.lists(addresses)) {
        dissenters_.erase(family);
    } else if (dissenters_.insert_or_assign(family, heard.source).second) {
        log::warning("failover {}: {} advertises other addresses on {}; give both gateways the same", settings_.name,
                     heard.source, settings_.interface);
    }
    carry_out(election_.hear(heard, source_in(family), EventLoop::now()));
    return std::nullopt;
}

// A backup too is in the solicited-node groups, so that taking over asks nothing of the subnet administrator.
void VirtualRouter::add_to(Shares& shares) const {
    for (const auto& [id, addresses] : members_) {
        Share& share = shares[id];
        share.vrf = network_.interfaces()[id].vrf;
        for (const IpAddress& address : addresses) {
            share.has_virtual_addresses = true;
            if (!address.is_ipv4()) {
                share.subscriptions.insert(solicited_node_group(address));
            }
            if (election_.holds_addresses()) {
                const bool has_mac = id == interface_ && settings_.has_virtual_mac;
                share.held.push_back(
                    {address, has_mac ? std::optional{vrrp::virtual_mac(address.family(), settings_.id)} : std::nullopt,
                     state() == State::draining});
            }
        }
    }
    Share& share = shares[interface_];
    share.ids.push_back(settings_.id);
    for (const Family family : ip_versions) {
        if (addresses_in(family).empty()) {
            continue;
        }
        share.subscriptions.insert(vrrp::group_address(family));
        if (receives_on_virtual_mac_ && settings_.has_virtual_mac) {
            share.macs.push_back(vrrp::virtual_mac(family, settings_.id));
        }
    }
}

VirtualRouter::State VirtualRouter::state() const {
    switch (election_.state()) {
    case Election::State::master:
        return State::master;
    case Election::State::backup:
        return State::backup;
    case Election::State::resigning:
        return State::draining;
    case Election::State::absent:
        break;
    }
    return is_drained_ ? State::drained : State::fault;
}

std::string VirtualRouter::problem() const {
    const std::string cause = fault();
    return cause.empty() && !dissenters_.empty()
               ? fmt::format("{} last advertised other addresses", dissenters_.begin()->second)
               : cause;
}

std::vector<IpAddress> VirtualRouter::addresses_in(Family family) const {
    std::vector<IpAddress> addresses = members_.at(interface_);
    std::erase_if(addresses, [&](const IpAddress& each) { return each.family() != family; });
    return addresses;
}

// The first virtual address is link-local in IPv6, as the source must be.
IpAddress VirtualRouter::source_in(Family family) const {
    return network_.interfaces()[interface_]
        .source_for(addresses_in(family).front())
        .value_or(IpAddress::unspecified(family));
}

std::string VirtualRouter::fault() const {
    for (const auto& [id, addresses] : members_) {
        if (const Interface& interface = network_.interfaces()[id]; !interface.link->is_up()) {
            const std::string cause = interface.link->problem();
            return fmt::format("{} is down{}{}", interface.name, cause.empty() ? "" : ": ", cause);
        }
    }
    return gateway_fault_;
}

// It receives on the virtual MAC before switches learn of it, and the advertisement precedes the announcements.
void VirtualRouter::carry_out(const Election::Actions& actions) {
    if (const State before = std::exchange(last_state_, state()); before != state()) {
        // A drained gateway forwards what still comes, as from hosts that have missed the news.
        receives_on_virtual_mac_ = election_.holds_addresses() || (receives_on_virtual_mac_ && is_drained_);
        counts_.takeovers += state() == State::master && before != State::draining ? 1 : 0;
        on_change_();
        log_state();
    }
    if (actions.advertise) {
        advertise(*actions.advertise);
    }
    if (actions.announce_again) {
        for (const auto& [id, addresses] : members_) {
            network_.announcer().start(id, Announcer::Subject::virtual_addresses);
        }
    }
    timer_.fire_at(election_.next_deadline());
}

void VirtualRouter::advertise(std::uint8_t priority) {
    if (!network_.interfaces().contains(interface_)) {
        return;  // the reload that ends the group has taken its interface too
    }
    auto& link = static_cast<EthernetLink&>(*network_.interfaces()[interface_].link);
    for (const Family family : ip_versions) {
        Buffer addresses;
        for (const IpAddress& address : addresses_in(family)) {
            append(addresses, address.wire());
        }
        if (addresses.empty()) {
            continue;
        }
        const Buffer packet = vrrp::build_advertisement(
            {source_in(family), settings_.id, priority, settings_.election.interval, addresses});
        if (settings_.has_virtual_mac) {
            link.send_from(vrrp::virtual_mac(family, settings_.id), vrrp::group_address(family), packet);
        } else {
            link.send_to_group({}, vrrp::group_address(family), ether_type_of(family), packet);
        }
        ++counts_.sent;
    }
}

void VirtualRouter::log_state() const {
    if (state() == State::fault) {
        log::warning("failover {}: cannot be master while {}", settings_.name, fault());
    } else if (const auto master = election_.other_master(EventLoop::now())) {
        log::info("failover {}: is {}; {} is master, with priority {}", settings_.name, state_name(), master->address,
                  master->priority);
    } else {
        log::info("failover {}: is {}", settings_.name, state_name());
    }
}

}  // namespace isthmus
