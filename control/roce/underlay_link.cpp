#include "control/roce/underlay_link.hpp"

#include <algorithm>

#include "lib/base/format.hpp"
#include "lib/roce/framing.hpp"

namespace isthmus {

UnderlayLink::UnderlayLink(const Services& services, EthernetPort& port, Settings settings,
                           std::function<void(const IpAddress&)> solicit)
    : EthernetLink(services, port, std::move(settings)), solicit_(std::move(solicit)) {}

void UnderlayLink::add_holder(PathHolder& holder, GidIndex index, const GidEntry& entry) {
    holders_.push_back({&holder, index, entry.gateway});
}

void UnderlayLink::remove_holder(const PathHolder& holder) {
    std::erase_if(holders_, [&](const Holder& each) { return each.paths == &holder; });
}

std::optional<MacAddress> UnderlayLink::known_mac(const IpAddress& next_hop) const {
    const auto known = macs_.find(next_hop);
    return known == macs_.end() ? std::nullopt : std::optional{known->second};
}

void UnderlayLink::resolve(const AddressVector& to, const GidEntry& entry, Answer answer) {
    const MacAnswer with_mac = [to, answer = std::move(answer)](const Result<MacAddress>& found) {
        answer(found.map([&](const MacAddress& mac) {
            AddressVector resolved = to;
            resolved.mac = mac;
            return resolved;
        }));
    };
    const auto next_hop = IpAddress::from_gid(entry.is_on_link(to.gid) ? to.gid : entry.gateway.value());
    auto mac = to.gid == entry.key.gid ? entry.key.mac : known_mac(next_hop);
    // A RoCEv1 node need not speak IP at all, so its link-local GID is taken to name its MAC, as Linux takes it.
    if (!mac && entry.key.version == RoceVersion::v1) {
        mac = mac_in(to.gid);
    }
    if (mac) {
        with_mac(*mac);
        return;
    }
    waiting_[next_hop].push_back(with_mac);
    solicit_(next_hop);
}

void UnderlayLink::install(const IpAddress& neighbor, const Station& station) {
    EthernetLink::install(neighbor, station);
    const auto& mac = std::get<MacAddress>(station.address);
    if (std::exchange(macs_[neighbor], mac) != mac) {
        answer_all(neighbor, mac);
        refresh_paths(neighbor);
    }
}

void UnderlayLink::withdraw(const IpAddress& neighbor) {
    EthernetLink::withdraw(neighbor);
    if (macs_.erase(neighbor) != 0) {
        refresh_paths(neighbor);
    } else {
        answer_all(neighbor, fail("{} does not answer on the underlay", neighbor));
    }
}

bool UnderlayLink::was_used(const IpAddress& neighbor) {
    return EthernetLink::was_used(neighbor) || std::ranges::any_of(holders_, [&](const Holder& holder) {
               return holder.paths->holds_path(holder.entry, holder.behind(neighbor));
           });
}

void UnderlayLink::answer_all(const IpAddress& neighbor, const Result<MacAddress>& result) {
    if (const auto waiting = waiting_.extract(neighbor)) {
        for (const MacAnswer& answer : waiting.mapped()) {
            answer(result);
        }
    }
}

void UnderlayLink::refresh_paths(const IpAddress& neighbor) {
    for (const Holder& holder : holders_) {
        holder.paths->refresh_path(holder.entry, holder.behind(neighbor));
    }
}

}  // namespace isthmus
