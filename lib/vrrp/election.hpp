// One router's part in electing a master (RFC 9568 section 6.4). It differs from the RFC in two ways:
// - It hears both IP versions, so that their addresses cannot end up on different routers.
// - A master that is asked to stop goes on serving until it hears the next one.
#pragma once

#include "lib/vrrp/advertisement.hpp"

namespace isthmus::vrrp {

class Election {
public:
    struct Settings {
        std::uint8_t priority = 100;
        Duration interval = std::chrono::seconds{1};
        bool preempts = true;
        Duration preempt_delay{};  // from becoming a candidate

        bool operator==(const Settings&) const = default;
    };

    enum class Stance : std::uint8_t {
        unfit,      // it cannot forward
        unwilling,  // it can, but another should
        candidate,
    };
    enum class State : std::uint8_t { absent, backup, master, resigning };

    /// Another router that says it is master.
    struct Master {
        IpAddress address;
        std::uint8_t priority = 0;
        Duration interval{};
        Instant heard;
    };

    struct Actions {
        std::optional<std::uint8_t> advertise;  // with this priority
        bool announce_again = false;            // another router may have drawn the hosts to itself
    };

    explicit Election(const Settings& settings) : settings_(settings) {}

    Actions configure(const Settings& settings, Instant now);
    Actions set_stance(Stance stance, Instant now);
    /// `own` is the source of our advertisements in that IP version.
    Actions hear(const Advertisement& heard, const IpAddress& own, Instant now);
    Actions expire(Instant now);

    std::optional<Instant> next_deadline() const;
    State state() const { return state_; }
    bool holds_addresses() const { return state_ == State::master || state_ == State::resigning; }
    /// Absent while we hold the addresses, and once that router has resigned or fallen silent.
    std::optional<Master> other_master(Instant now) const;
    /// The longest that a backup lets pass without an advertisement.
    Duration longest_silence() const;

private:
    Actions lead(Instant now);
    Actions defend(bool announce, Instant now);
    void follow(Duration interval, Instant now);
    Duration skew() const;

    Settings settings_;
    State state_ = State::absent;
    Instant deadline_;  // a master's next advertisement, or the end of a backup's patience
    Duration master_interval_{};
    bool has_waited_again_ = false;
    Instant candidate_since_;
    Instant ipv4_decides_until_;
    Instant next_defence_;
    Instant next_announcement_;
    std::optional<Master> other_master_;
};

}  // namespace isthmus::vrrp
