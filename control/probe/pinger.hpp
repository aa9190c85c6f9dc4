// The gateway's half of `isthmus ping`: sends one echo request, and tells what came of it. Nothing lasts beyond that.
#pragma once

#include "control/probe/way.hpp"
#include "lib/base/deadlines.hpp"
#include "lib/ping/echo.hpp"

namespace isthmus {

class Pinger {
public:
    /// Each keeps one of the management socket's clients waiting, and others need theirs.
    static constexpr std::size_t most_open = 32;

    struct Outcome {
        enum class Kind : std::uint8_t { reply, corrupt, icmp_error, timeout, not_sent };

        Kind kind = Kind::timeout;
        std::string_view reason;  // an ICMP error's name, or a drop's
        std::string description;  // of why it was not sent
        std::uint16_t mtu = 0;    // for too_big
        std::string interface;
        std::optional<IpAddress> source;
        std::optional<IpAddress> from;  // who answered
        std::uint8_t hop_limit = 0;     // of the answer
        Duration time{};
    };
    using Report = std::function<void(const Outcome&)>;

    Pinger(const Services& services, const Network& network);

    /// Unless it fails it reports once, now or from the event loop.
    Result<> send(const Question& question, Duration patience, Report report);
    /// Whether the packet answers an open probe, and so is no one else's.
    bool take(const Interface& ingress, const IpPacket& packet);

private:
    struct Probe {
        Question question;
        ping::Echo echo;
        std::size_t vrf = 0;
        bool was_held = false;
        Instant sent_at;
        Outcome outcome;
        Report report;
    };

    void expire();
    void find_cause(Probe& probe) const;

    Services services_;
    const Network& network_;
    std::map<std::uint32_t, Probe> open_;  // by token
    Deadlines<std::uint32_t> deadlines_;
    std::uint32_t next_token_;
    Trigger timer_;
};

}  // namespace isthmus
