// Connected mode towards one peer: the connection that we initiated, the one that we accepted, and which way our
// packets take.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "lib/base/time.hpp"

namespace isthmus {

class Peering {
public:
    /// A connection, by who initiated it.
    enum class Side : std::uint8_t { ours, theirs };
    enum class Stage : std::uint8_t { absent, opening, open };
    /// With `none` the peer's neighbours have no endpoint, so that a packet for one is held, and leads to demand().
    enum class Way : std::uint8_t { none, datagram, ours, theirs };
    enum class Phase : std::uint8_t { settled, holding, backing_off };
    enum class Ending : std::uint8_t { orderly, failed, failed_after_delivering };

    struct State {
        Stage ours = Stage::absent;
        Stage theirs = Stage::absent;
        bool is_shared = false;  // the peer receives on the connection that it initiated
        Phase phase = Phase::settled;

        auto operator<=>(const State&) const = default;
    };

    /// Their connection is to send nothing until all that was sent on ours has arrived.
    struct Follow {};
    /// way() has changed: publish the endpoints anew.
    struct Publish {};
    struct Close {
        Side side;
    };
    /// Comes last. Answer with established() or closed().
    struct Connect {};
    using Action = std::variant<Follow, Publish, Close, Connect>;
    using Actions = std::vector<Action>;

    /// How long packets are held for a connection.
    static constexpr Duration patience = std::chrono::milliseconds{500};

    explicit Peering(std::uint32_t seed = 0) : seed_(seed) {}

    /// A packet is held for the peer.
    Actions demand(Instant now);
    /// Accept the request after carrying these out, and answer with established() or closed().
    Actions requested(bool is_shared);
    Actions established(Side side);
    Actions closed(Side side, Ending ending, Instant now);
    /// At deadline(). `has_traffic`: whether packets have gone to the peer since the last call.
    Actions expire(Instant now, bool has_traffic);
    /// Neither connection has carried anything for long.
    Actions reap();
    /// No packet is held any longer, or will come. The connections stay.
    Actions lose_interest();
    /// Gives up everything. Packets that are still held need a new demand().
    Actions stop();

    Way way() const { return way_of(state_); }
    const State& state() const { return state_; }
    std::optional<Instant> deadline() const;
    /// Whether it is as good as a new one.
    bool is_blank() const { return state_ == State{}; }

private:
    static Way way_of(const State& state);
    Stage& stage(Side side) { return side == Side::ours ? state_.ours : state_.theirs; }
    bool is_under_way() const;
    void close(Side side, Actions& actions);
    void connect(Actions& actions);
    void back_off(Instant now);
    /// Completes the actions of an event, before which packets took the way `before`.
    Actions conclude(Way before, Actions actions = {});

    State state_;
    std::uint32_t seed_;
    unsigned failures_ = 0;
    Instant deadline_;  // unless the phase is `settled`
};

}  // namespace isthmus
