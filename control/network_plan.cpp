// Finds what of the network can stay under a new blueprint, and whether the rest can be made.
#include <algorithm>

#include "control/ipoib/ipoib_link.hpp"
#include "control/network.hpp"

namespace isthmus {

Result<Network::Plan> Network::plan(const config::Config& config, const Blueprint& blueprint) {
    Places places;
    for (const Blueprint::Vrf& vrf : blueprint.vrfs) {
        const auto place = vrf_places_.find(vrf.name);
        places.vrfs.push_back(place == vrf_places_.end() ? std::nullopt : std::optional{place->second});
    }
    for (const Blueprint::Interface& drawn : blueprint.interfaces) {
        const auto known = standing_.find(drawn.key);
        const bool stays = known != standing_.end() && blueprint_.interfaces[known->second.position].link == drawn.link;
        places.interfaces.push_back(stays ? std::optional{known->second.id} : std::nullopt);
    }
    Result<> possible = check_room(places).and_then([&] { return check_queue_pairs(config, blueprint, places); });
    for (std::size_t port = 0; port < ports_.size(); ++port) {
        possible = possible.and_then([&] { return ports_[port].check_gids(config, config.ports[port]); });
    }
    possible = possible.and_then([&] { return roles_.prepare(config); });
    return possible.and_then([&] { return host_side_.prepare(config, blueprint); }).map([&](HostSide::Parts&& parts) {
        return Plan{places, blueprint, RouteChange{routes_.all(), blueprint, places}, std::move(parts)};
    });
}

Result<> Network::check_room(const Places& places) const {
    const auto fits = [](const auto& wanted, const IdPool& ids) {
        return std::cmp_less_equal(std::count(wanted.begin(), wanted.end(), std::nullopt),
                                   ids.available(EventLoop::now()));
    };
    if (!fits(places.interfaces, interface_ids_) || !fits(places.vrfs, vrf_ids_)) {
        return fail("too many interfaces or VRFs have been replaced lately; try again in a minute");
    }
    return {};
}

// The configuration has been checked for a QPN that it names twice, but knows nothing of those that were chosen.
Result<> Network::check_queue_pairs(const config::Config& config, const Blueprint& blueprint,
                                    const Places& places) const {
    std::map<std::pair<std::size_t, Qpn>, const Interface*> holders;
    for (const std::optional<InterfaceId>& id : places.interfaces) {
        if (const auto* link = id ? dynamic_cast<const IpoibLink*>(interfaces_[*id].link.get()) : nullptr) {
            holders[{interfaces_[*id].port, link->qpn()}] = &interfaces_[*id];
        }
    }
    for (std::size_t position = 0; position < places.interfaces.size(); ++position) {
        const Blueprint::Interface& drawn = blueprint.interfaces[position];
        const std::optional<Qpn> qpn = drawn.link.ipoib ? drawn.link.ipoib->qpn : std::nullopt;
        const auto holder = qpn && !places.interfaces[position] ? holders.find({drawn.link.port, *qpn}) : holders.end();
        if (holder != holders.end()) {
            const Error cause{fmt::format("QPN {} was chosen for interface {}; give either of them another `qpn`", *qpn,
                                          holder->second->name)};
            return tl::unexpected(error_at(config, drawn.position, "interface " + drawn.name, cause));
        }
    }
    return {};
}

}  // namespace isthmus
