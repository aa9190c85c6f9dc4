#include "lib/ipoib/peering.hpp"

#include <utility>

#include "lib/base/back_off.hpp"

namespace isthmus {
namespace {

constexpr BackOff reconnection{std::chrono::seconds{1}, std::chrono::seconds{60}};

}  // namespace

Peering::Actions Peering::demand(Instant now) {
    if (way() == Way::none && state_.phase == Phase::settled) {
        state_.phase = Phase::holding;
        deadline_ = now + patience;
    }
    return conclude(way());
}

// A peer asks again only when it has given up its older connection.
Peering::Actions Peering::requested(bool is_shared) {
    const Way before = way();
    Actions actions;
    close(Side::theirs, actions);
    state_.theirs = Stage::opening;
    state_.is_shared = is_shared;
    return conclude(before, std::move(actions));
}

Peering::Actions Peering::established(Side side) {
    const Way before = way();
    stage(side) = Stage::open;
    return conclude(before);
}

Peering::Actions Peering::closed(Side side, Ending ending, Instant now) {
    const Way before = way();
    const bool was_sending = before == (side == Side::ours ? Way::ours : Way::theirs);
    Actions actions;
    close(side, actions);
    // One that opens but delivers nothing is no better than one that is refused.
    if (was_sending && ending != Ending::failed) {
        failures_ = 0;
    }
    const bool was_last_hope = side == Side::ours && state_.phase == Phase::holding && !is_under_way();
    if (was_last_hope || (was_sending && ending != Ending::orderly && way() == Way::none)) {
        back_off(now);
    }
    return conclude(before, std::move(actions));
}

Peering::Actions Peering::expire(Instant now, bool has_traffic) {
    const Way before = way();
    if (state_.phase == Phase::settled) {
        return {};
    }
    if (state_.phase == Phase::holding || is_under_way()) {
        back_off(now);
        return conclude(before);
    }
    if (!has_traffic) {
        return lose_interest();
    }
    Actions actions;
    back_off(now);
    connect(actions);
    return actions;
}

// An attempt of ours is left to the connection manager, which gives up by itself.
Peering::Actions Peering::reap() {
    const Way before = way();
    Actions actions;
    if (state_.ours == Stage::open) {
        close(Side::ours, actions);
    }
    close(Side::theirs, actions);
    return conclude(before, std::move(actions));
}

Peering::Actions Peering::lose_interest() {
    const Way before = way();
    state_.phase = Phase::settled;
    failures_ = 0;
    return conclude(before);
}

Peering::Actions Peering::stop() {
    const Way before = way();
    Actions actions;
    close(Side::ours, actions);
    close(Side::theirs, actions);
    state_.phase = Phase::settled;
    failures_ = 0;
    return conclude(before, std::move(actions));
}

std::optional<Instant> Peering::deadline() const {
    return state_.phase == Phase::settled ? std::nullopt : std::optional{deadline_};
}

Peering::Way Peering::way_of(const State& state) {
    if (state.theirs == Stage::open && state.is_shared) {
        return Way::theirs;
    }
    if (state.ours == Stage::open) {
        return Way::ours;
    }
    return state.phase == Phase::backing_off ? Way::datagram : Way::none;
}

bool Peering::is_under_way() const {
    return state_.ours == Stage::opening || (state_.theirs == Stage::opening && state_.is_shared);
}

void Peering::close(Side side, Actions& actions) {
    if (std::exchange(stage(side), Stage::absent) != Stage::absent) {
        actions.emplace_back(Close{side});
    }
    if (side == Side::theirs) {
        state_.is_shared = false;
    }
}

void Peering::connect(Actions& actions) {
    state_.ours = Stage::opening;
    actions.emplace_back(Connect{});
}

void Peering::back_off(Instant now) {
    state_.phase = Phase::backing_off;
    deadline_ = now + reconnection.after(failures_++, seed_);
}

Peering::Actions Peering::conclude(Way before, Actions actions) {
    const Way after = way();
    if (after == Way::ours || after == Way::theirs) {
        state_.phase = Phase::settled;
    }
    if (before == Way::ours && after == Way::theirs) {
        actions.emplace_back(Follow{});
    }
    if (after != before) {
        actions.emplace_back(Publish{});
    }
    if (state_.phase == Phase::holding && !is_under_way()) {
        connect(actions);
    }
    return actions;
}

}  // namespace isthmus
