#include "control/connection/ways.hpp"

#include "lib/base/format.hpp"

namespace isthmus {

bool Ways::can_answer_through(GidIndex entry) const {
    return is_infiniband() || underlays_.contains(entry);
}

void Ways::find(GidIndex entry, const Gid& to, std::uint8_t traffic_class, const Underlay::Answer& answer) const {
    const GidEntry* const own = port_.gids().find(entry);
    if (is_infiniband()) {
        answer(fail("on InfiniBand, paths come from the subnet administrator"));
    } else if (own == nullptr) {
        answer(fail("the GID entry has been removed"));
    } else if (!underlays_.contains(entry)) {
        answer(fail("the GID entry is silent while no interface uses it; choose one that has an address"));
    } else if (!own->reaches(to)) {
        answer(fail("{} is not in the subnet of {}, which has no gateway", to, own->key.gid));
    } else {
        underlays_.at(entry)->resolve(unresolved_address(entry, own->key.version, to, traffic_class), *own, answer);
    }
}

bool Ways::find_back(const MadOrigin& origin, std::uint8_t traffic_class, Underlay::Answer answer) {
    if (is_infiniband()) {
        answer(AddressVector{.entry = origin.entry,
                             .gid = origin.gid,
                             .lid = origin.lid,
                             .service_level = origin.service_level,
                             .hop_limit = static_cast<std::uint8_t>(origin.has_grh ? UINT8_MAX : 0)});
        return true;
    }
    const std::pair key{cm::Peer::at(origin.entry, origin.lid, origin.gid), traffic_class};
    if (!waiting_quota.has_room(waiting_count_, key.first) && !is_at_hand(origin.entry, origin.gid)) {
        return false;
    }
    waiting_count_.add(key.first);
    auto& answers = waiting_[key];
    answers.push_back(std::move(answer));
    if (answers.size() == 1) {
        find(origin.entry, origin.gid, traffic_class, [this, key](const Result<AddressVector>& way) {
            const auto done = waiting_.extract(key);
            for (const Underlay::Answer& waiting : done.mapped()) {
                waiting_count_.remove(key.first);
                waiting(way);
            }
        });
    }
    return true;
}

// What does not have to wait needs no room, so silent addresses cannot lock it out.
bool Ways::is_at_hand(GidIndex entry, const Gid& to) const {
    const GidEntry* const own = port_.gids().find(entry);
    return own != nullptr && own->reaches(to) && underlays_.contains(entry) &&
           underlays_.at(entry)->knows(IpAddress::from_gid(own->is_on_link(to) ? to : own->gateway.value()));
}

Result<Ways::End> Ways::own_end(GidIndex entry) const {
    if (is_infiniband()) {
        return port_.query_port().map([](const PortInfo& port) { return End{port.gid, port.lid}; });
    }
    const GidEntry* const own = port_.gids().find(entry);
    return own == nullptr ? Result<End>{fail("the GID entry has been removed")} : End{own->key.gid, {}};
}

Result<cm::Request::Path> Ways::describe(const AddressVector& to) const {
    return own_end(to.entry).map([&](const End& own) {
        const bool is_subnet_local = to.hop_limit <= 1;
        return cm::Request::Path{.sender_lid = is_subnet_local ? own.lid : cm::permissive_lid,
                                 .recipient_lid = is_subnet_local ? to.lid : cm::permissive_lid,
                                 .sender_gid = own.gid,
                                 .recipient_gid = to.gid,
                                 .flow_label = to.flow_label,
                                 .rate = to.rate,
                                 .traffic_class = to.traffic_class,
                                 .hop_limit = to.hop_limit,
                                 .service_level = to.service_level,
                                 .is_subnet_local = is_subnet_local};
    });
}

tl::expected<AddressVector, cm::Reason> Ways::follow(const cm::Request& request, const MadOrigin& origin,
                                                     const AddressVector& back) const {
    const cm::Request::Path& path = request.path;
    const auto own = own_end(origin.entry);
    const bool knows_gid = !is_infiniband() || origin.has_grh;
    const auto names = [&](Lid claimed, Lid real) {
        return !is_infiniband() || claimed == real || claimed == cm::permissive_lid;
    };
    if (!own || path.recipient_gid != own->gid || back.entry != origin.entry || !path.sender_gid.is_unicast() ||
        (knows_gid && path.sender_gid != origin.gid) || !names(path.sender_lid, origin.lid) ||
        request.pkey.partition() != origin.pkey.partition()) {
        return tl::unexpected(cm::Reason::bad_gid);
    }
    if (!names(path.recipient_lid, own->lid)) {
        return tl::unexpected(cm::Reason::bad_lid);
    }
    AddressVector way = back;
    way.flow_label = path.flow_label;
    if (is_infiniband()) {
        way.gid = path.sender_gid;
        way.service_level = path.sender_lid == cm::permissive_lid ? origin.service_level : path.service_level;
        way.traffic_class = path.traffic_class;
        way.hop_limit = path.hop_limit;
        way.rate = path.rate;
    }
    return way;
}

}  // namespace isthmus
