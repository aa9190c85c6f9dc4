#include "control/roce/kernel_underlay.hpp"

#include <algorithm>

#include "control/log.hpp"
#include "dataplane/verbs/verbs_port.hpp"
#include "lib/base/hash.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

constexpr Duration review_interval = 5s;
constexpr std::size_t reviewed_at_once = 64;
constexpr std::size_t most_unanswered = 65536;

}  // namespace

Result<std::unique_ptr<KernelUnderlay>> KernelUnderlay::open(EventLoop& loop, std::string port_name,
                                                             const VerbsPort& port) {
    auto requests = kernel::Netlink::for_requests();
    auto changes = kernel::Netlink::for_neighbor_changes();
    if (!requests || !changes) {
        return failure_of(requests ? changes : requests);
    }
    return std::unique_ptr<KernelUnderlay>{
        new KernelUnderlay{loop, std::move(port_name), port, std::move(*requests), std::move(*changes)}};
}

KernelUnderlay::KernelUnderlay(EventLoop& loop, std::string port_name, const VerbsPort& port, kernel::Netlink requests,
                               kernel::Netlink changes)
    : port_name_(std::move(port_name)),
      port_(port),
      requests_(std::move(requests)),
      changes_(std::move(changes)),
      on_changes_(Trigger::when_readable(
          loop, changes_.descriptor(),
          [this] { changes_.read_neighbor_changes(std::bind_front(&KernelUnderlay::on_neighbor, this)); })),
      review_timer_(loop, [this] { review(); }),
      report_timer_(loop, [this] { report_groups(); }),
      first_tries_(loop, 16),
      further_tries_(loop, 8) {
    review_timer_.fire_in(review_interval);
}

void KernelUnderlay::add_holder(PathHolder& holder, GidIndex index, const GidEntry& /*entry*/) {
    holders_.emplace(index, &holder);
}

void KernelUnderlay::remove_holder(const PathHolder& holder) {
    std::erase_if(holders_, [&](const auto& each) { return each.second == &holder; });
}

void KernelUnderlay::resolve(const AddressVector& to, const GidEntry& entry, Answer answer) {
    // Without a label ConnectX picks a random UDP port for each handle, and a new handle would reorder its flows.
    AddressVector labelled = to;
    labelled.flow_label = (mix(to.gid.bytes, mix(entry.key.gid.bytes, 0)) & 0xfffff) | 1;
    const auto resolver = port_.resolver_for(labelled);
    if (!resolver) {
        answer(failure_of(resolver));
        return;
    }
    const auto sequel = [this, to, entry, answer = std::move(answer), events = port_events_](const auto& handle) {
        if (events == port_events_) {
            on_resolved(to, handle, answer);
        } else {
            resolve(to, entry, answer);
        }
    };
    (unanswered_.contains({to.entry, to.gid}) ? further_tries_ : first_tries_).submit([sequel, make = *resolver] {
        return [sequel, handle = make()] { sequel(handle); };
    });
}

void KernelUnderlay::on_resolved(AddressVector to, const Result<std::shared_ptr<const void>>& handle,
                                 const Answer& answer) {
    const Path path{to.entry, to.gid};
    if (!handle) {
        if (unanswered_.size() == most_unanswered) {
            unanswered_.clear();
        }
        unanswered_.insert(path);
        answer(failure_of(handle));
        return;
    }
    unanswered_.erase(path);
    to.resolved = *handle;
    if (const auto neighbor = next_hop_of(path)) {
        const auto mac = requests_.mac_of(*neighbor);
        if (mac) {
            on_neighbor(*neighbor, mac);
        }
        NextHop& hop = next_hops_[*neighbor];
        hop.mac = mac;
        hop.paths.insert(path);
        to.mac = mac.value_or(MacAddress{});
    }
    answer(to);
}

Result<kernel::NeighborId> KernelUnderlay::next_hop_of(const Path& path) {
    return port_.mirror().locate(path.first).and_then([&](const KernelGid& own) {
        return requests_.next_hop(own.interface_index, IpAddress::from_gid(own.key.gid),
                                  IpAddress::from_gid(path.second));
    });
}

void KernelUnderlay::on_neighbor(const kernel::NeighborId& neighbor, const std::optional<MacAddress>& mac) {
    if (const auto known = next_hops_.find(neighbor); known != next_hops_.end() && known->second.mac != mac) {
        const auto changed = next_hops_.extract(known);
        for (const Path& path : changed.mapped().paths) {
            refresh(path);
        }
    }
}

// This also finds changed routes, and the changes of neighbours that were lost.
void KernelUnderlay::review() {
    auto next = next_hops_.upper_bound(last_reviewed_);
    for (std::size_t count = 0; next != next_hops_.end() && count < reviewed_at_once; ++count) {
        last_reviewed_ = next->first;
        std::erase_if(next->second.paths, [&](const Path& path) {
            const bool has_moved = is_held(path) && next_hop_of(path).value_or(kernel::NeighborId{}) != last_reviewed_;
            if (has_moved) {
                refresh(path);
            }
            return has_moved || !is_held(path);
        });
        if (next->second.paths.empty()) {
            next_hops_.erase(next);
        } else if (const auto mac = requests_.mac_of(last_reviewed_); mac && mac != next->second.mac) {
            on_neighbor(last_reviewed_, mac);
        } else if (next->second.mac) {
            requests_.note_use(last_reviewed_);
        }
        next = next_hops_.upper_bound(last_reviewed_);
    }
    const bool is_done = next == next_hops_.end();
    last_reviewed_ = is_done ? kernel::NeighborId{} : last_reviewed_;
    review_timer_.fire_in(is_done ? review_interval : 10ms);
}

bool KernelUnderlay::is_held(const Path& path) const {
    const auto [first, last] = holders_.equal_range(path.first);
    return std::any_of(first, last,
                       [&](const auto& holder) { return holder.second->holds_path(path.first, path.second); });
}

void KernelUnderlay::refresh(const Path& path) const {
    for (auto [holder, last] = holders_.equal_range(path.first); holder != last; ++holder) {
        holder->second->refresh_path(path.first, path.second);
    }
}

void KernelUnderlay::join(GidIndex index, const IpAddress& group) {
    groups_.emplace(index, group);
    report_timer_.fire_in({});
}

void KernelUnderlay::leave(GidIndex index, const IpAddress& group) {
    groups_.extract({index, group});
    report_timer_.fire_in({});
}

void KernelUnderlay::on_port_event() {
    ++port_events_;
    report_timer_.fire_in({});
}

void KernelUnderlay::report_groups() {
    std::set<KernelMemberships::Membership> wanted;
    for (const auto& [index, group] : groups_) {
        if (const auto own = port_.mirror().locate(index)) {
            wanted.emplace(own->interface_index, group);
        }
    }
    const Result<> held = memberships_.hold(wanted);
    const std::string cause = held ? "" : held.error().message;
    if (std::exchange(reported_, cause) != cause && !held) {
        log::warning("port {}: {}; switches that snoop will not send the group here", port_name_, cause);
    }
    if (!held) {
        report_timer_.fire_in(review_interval);
    }
}

}  // namespace isthmus
