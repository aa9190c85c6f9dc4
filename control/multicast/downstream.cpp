#include "control/multicast/downstream.hpp"

#include "control/ip/group_source.hpp"
#include "control/log.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

// Workers limit the packets, but one report can hold hundreds of records.
constexpr Duration cost_of_a_byte = 4us;
constexpr Duration report_burst = 250ms;

}  // namespace

Downstream::Downstream(EventLoop& loop, const Interface& interface, Watcher& watcher)
    : interface_(interface), watcher_(watcher), timer_(loop, [this] { advance(); }) {}

void Downstream::configure(const Options& options) {
    options_ = options;
    listeners_.configure(options.timing, options.max_groups);
    for (Querier& each : queriers_) {
        each.configure(options.timing, EventLoop::now());
    }
}

void Downstream::follow_interface(bool stands_by) {
    for (const Family family : ip_versions) {
        if (can_speak(family) && !stands_by) {
            querier_of(family).start(EventLoop::now());
        } else {
            stop(family);
        }
    }
    advance();
}

void Downstream::close() {
    for (const Family family : ip_versions) {
        stop(family);
    }
    timer_.fire_at(std::nullopt);
}

bool Downstream::can_speak(Family family) const {
    return interface_.link->is_up() && interface_.has_address_in(family);
}

void Downstream::stop(Family family) {
    if (const auto farewell = querier_of(family).stop(); farewell && can_speak(family)) {
        send(*farewell, family);
    }
}

// A snooping switch may ask from 0.0.0.0, and takes no part in the election (RFC 4541 section 2.1.1).
void Downstream::on_query(const IpAddress& source, const GroupQuery& query) {
    const Family family = source.family();
    if (!is_neighbor(source) || interface_.owns(source)) {
        return;
    }
    querier_of(family).on_query(group_message_source(interface_, family), source, query, EventLoop::now());
    if (querier(family).state() != Querier::State::querier) {
        listeners_.on_query(query, EventLoop::now());
    }
    advance();
}

std::optional<Drop> Downstream::on_report(const IpPacket& packet) {
    const Instant now = EventLoop::now();
    if (!pay_for(packet, now)) {
        return Drop::control_rate_limited;
    }
    const auto reports = parse_group_reports(packet);
    if (!reports) {
        return Drop::group_report_malformed;
    }
    // An IPv4 host may report before it has an address (RFC 3376 section 4.2.13, RFC 3810 section 5.2.13).
    if (!is_neighbor(packet.source) && packet.source != IpAddress::unspecified(Family::ipv4)) {
        return Drop::group_report_refused;
    }
    const Querier& asker = querier(packet.family());
    const Listeners::Hearing hearing{packet.source, now, asker.membership_time(),
                                     asker.state() == Querier::State::querier};
    bool fits = true;
    for (const GroupReport& report : *reports) {
        fits &= listeners_.on_report(report, hearing);
    }
    ++reports_taken_;
    advance();
    return fits ? std::nullopt : std::optional{Drop::group_limit};
}

bool Downstream::forwards(Family family) const {
    return querier(family).state() != Querier::State::non_querier || options_.always_forwards;
}

bool Downstream::is_neighbor(const IpAddress& source) const {
    return source.is_ipv4() ? interface_.is_on_link(source) : source.is_link_local();
}

bool Downstream::pay_for(const IpPacket& report, Instant now) {
    if (reports_paid_until_ > now + report_burst) {
        return false;
    }
    reports_paid_until_ = std::max(reports_paid_until_, now) + cost_of_a_byte * std::ssize(report.payload);
    return true;
}

void Downstream::send(const GroupQuery& query, Family family) {
    const Buffer packet = build_group_query(query, group_message_source(interface_, family));
    interface_.link->send_to_whole_group(destination_of(query, family), ether_type_of(family), packet);
    ++queries_sent_;
}

void Downstream::advance() {
    const Instant now = EventLoop::now();
    for (const GroupQuery& query : listeners_.expire(now)) {
        if (querier(query.group->family()).state() == Querier::State::querier) {
            send(query, query.group->family());
        }
    }
    std::optional<Instant> due = listeners_.next_deadline();
    for (const Family family : ip_versions) {
        if (const auto query = querier_of(family).expire(now)) {
            send(*query, family);
        }
        if (const auto next = querier(family).next_deadline()) {
            due = std::min(*next, due.value_or(*next));
        }
        note_election(family);
    }
    timer_.fire_at(due);
    for (const IpAddress& group : listeners_.take_changed()) {
        watcher_.on_listeners_change(interface_.id, group);
    }
}

void Downstream::note_election(Family family) {
    const Querier::State state = querier(family).state();
    const Querier::State before = std::exchange(states_.at(static_cast<std::size_t>(family)), state);
    if ((state == Querier::State::non_querier) == (before == Querier::State::non_querier)) {
        return;
    }
    const char* const protocol = family == Family::ipv4 ? "IGMP" : "MLD";
    if (state == Querier::State::non_querier) {
        log::info("{}: {} is the {} querier", interface_.name, querier(family).other(), protocol);
    } else if (state != Querier::State::stopped) {
        log::info("{}: is the {} querier again", interface_.name, protocol);
    }
    watcher_.on_election(interface_.id);
}

}  // namespace isthmus
