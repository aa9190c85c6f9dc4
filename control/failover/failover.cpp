#include "control/failover/failover.hpp"

#include <algorithm>

#include "control/network.hpp"
#include "control/reload/report.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

using config::FailoverGroup;

// For a peer that is slow to act on its timer.
constexpr Duration handover_slack = std::chrono::seconds{1};
constexpr Duration longest_last_handover = std::chrono::seconds{1};

}  // namespace

Failover::Failover(const Services& services, Network& network)
    : loop_(services.loop),
      network_(network),
      holdings_(network),
      review_timer_(loop_, [this] { review(); }),
      handover_timer_(loop_, [this] { check_handover(); }) {}

void Failover::list_changes(const config::Config& running, const config::Config& next, ReloadReport& report) const {
    const auto note = [&](std::string_view action, const FailoverGroup& group) {
        report.note(action, "setting", [&] { return "failover." + group.name; });
    };
    const std::span before = failover_groups(running);
    for (const FailoverGroup& group : before) {
        if (std::ranges::count(failover_groups(next), group.name, &FailoverGroup::name) == 0) {
            note("remove", group);
        }
    }
    for (const FailoverGroup& group : failover_groups(next)) {
        if (const auto was = std::ranges::find(before, group.name, &FailoverGroup::name); was == before.end()) {
            note("add", group);
        } else if (*was != group) {
            note(was->is_same_election(group) ? "change" : "replace", group);
        }
    }
}

void Failover::apply(const config::Config& config) {
    if (!config.failover && routers_.empty()) {
        return;
    }
    VirtualRouter::InterfaceIds ids;
    for (const Interface& interface : network_.interfaces()) {
        ids.emplace(interface.name, interface.id);
    }
    Routers former = std::exchange(routers_, {});
    for (const FailoverGroup& group : failover_groups(config)) {
        const auto kept =
            std::ranges::find_if(former, [&](const auto& each) { return each->settings().is_same_election(group); });
        if (kept != former.end()) {
            routers_.push_back(std::move(*kept));
            former.erase(kept);
        } else {
            routers_.push_back(std::make_unique<VirtualRouter>(loop_, network_, [this] { publish(); }));
        }
        routers_.back()->configure(group, ids);
    }
    std::ranges::for_each(former, &VirtualRouter::resign);
    publish();
    // Later, so that a new link which comes up at once, as on RoCE, costs no election.
    review_timer_.fire_in({});
}

// Not at once, as it may be our own change that we are told of.
void Failover::on_interface_change(const Interface& /*interface*/) {
    if (!routers_.empty()) {
        review_timer_.fire_in({});
    }
}

Reception Failover::receive(const Ingress& ingress, const IpPacket& packet) {
    if (!vrrp::is_advertisement(packet)) {
        return {};
    }
    const auto heard = vrrp::parse_advertisement(packet, ingress.interface.duties.vrrp_ids);
    if (!heard) {
        return Reception::taken(heard.error());
    }
    const auto router = std::ranges::find_if(routers_, [&](const auto& each) {
        return each->interface() == ingress.interface.id && each->settings().id == heard->id;
    });
    const std::optional<Drop> drop = router != routers_.end() ? (*router)->hear(*heard) : Drop::vrrp_not_for_us;
    check_handover();
    return Reception::taken(drop);
}

// A backup answers a resignation within one interval.
void Failover::close() {
    end_handover(fail("the gateway is stopping"));
    Duration longest_interval{};
    for (const auto& router : routers_) {
        longest_interval = std::max(longest_interval, router->settings().election.interval);
    }
    close_by_ = EventLoop::now() + std::min(2 * longest_interval, longest_last_handover);
    is_drained_ = true;
    review();
}

bool Failover::is_closed() const {
    return (close_by_ && EventLoop::now() >= *close_by_) ||
           std::ranges::none_of(routers_, [](const auto& router) { return router->election().holds_addresses(); });
}

void Failover::drain(std::function<void(const Result<>&)> done) {
    if (close_by_ || routers_.empty()) {
        done(fail("{}", close_by_ ? "the gateway is stopping"
                                  : "there is nothing to hand over: the configuration has no `failover`"));
        return;
    }
    if (!handover_) {
        Duration patience{};
        for (const auto& router : routers_) {
            patience = std::max(patience, router->election().longest_silence());
        }
        const Instant now = EventLoop::now();
        handover_ = {now, now + patience + handover_slack, std::exchange(is_drained_, true)};
    }
    handover_->clients.push_back(std::move(done));
    review();
}

Result<> Failover::undo_drain() {
    if (close_by_) {
        return fail("the gateway is stopping");
    }
    end_handover(fail("the drain was undone before a peer had taken over"));
    is_drained_ = false;
    review();
    return {};
}

void Failover::set_gateway_fault(const std::string& fault) {
    if (std::exchange(gateway_fault_, fault) != fault) {
        review();
    }
}

void Failover::review() {
    review_routers();
    check_handover();
}

void Failover::review_routers() {
    for (const auto& router : routers_) {
        router->review(is_drained_, gateway_fault_);
    }
}

void Failover::publish() {
    Shares shares;
    for (const auto& router : routers_) {
        router->add_to(shares);
    }
    holdings_.set(std::move(shares));
}

// A backup too waits for a new advertisement, as its master may have just died.
void Failover::check_handover() {
    if (!handover_) {
        return;
    }
    const Instant now = EventLoop::now();
    std::vector<std::string> orphans;
    for (const auto& router : routers_) {
        if (const auto master = router->election().other_master(now); !master || master->heard < handover_->began) {
            const std::string fault = router->fault();  // it may be we who are deaf
            orphans.push_back(router->settings().name + (fault.empty() ? "" : " (here " + fault + ")"));
        }
    }
    if (orphans.empty()) {
        end_handover({});
    } else if (now < handover_->deadline) {
        handover_timer_.fire_at(handover_->deadline);
    } else {
        is_drained_ = handover_->was_drained;
        review_routers();
        end_handover(
            fail("no peer took over failover group {}, so {}; see `isthmus show failover` on the peer",
                 fmt::join(orphans, ", "),
                 is_drained_ ? "it has no master until `isthmus drain --undo`" : "this gateway is not drained"));
    }
}

void Failover::end_handover(const Result<>& outcome) {
    if (const auto ended = std::exchange(handover_, std::nullopt)) {
        for (const auto& client : ended->clients) {
            client(outcome);
        }
    }
}

}  // namespace isthmus
