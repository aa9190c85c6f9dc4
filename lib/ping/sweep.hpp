// The search for the largest packet that a path carries.
#pragma once

#include <cstdint>
#include <map>
#include <optional>

namespace isthmus::ping {

/// A reply proves a size, and a loss proves nothing. So the search takes each loss at its word, which is quick, and
/// then tries the size above the limit again and again. If that passes after all, the search goes on.
class Sweep {
public:
    enum class Outcome : std::uint8_t { passed, lost, corrupt, over_local_mtu, icmp_too_big };

    struct Limit {
        std::uint16_t size = 0;
        Outcome beyond = Outcome::passed;  // what becomes of one byte more; `passed` if that was not to be tried

        bool operator==(const Limit&) const = default;
    };

    /// So many losses make a limit. After every second one, a size that has passed must pass again.
    static constexpr unsigned losses_at_limit = 4;
    /// It gives up when so many packets are lost that were not too large.
    static constexpr unsigned most_lost_controls = 4;

    Sweep(std::uint16_t smallest, std::uint16_t largest) : largest_(largest), passed_(smallest) {}

    /// The size to try. Nothing at the end.
    std::optional<std::uint16_t> next() const;
    /// What became of next(). `mtu` is the one that a refusal named: it is tried, not believed.
    void record(Outcome outcome, std::uint16_t mtu = 0);
    /// At the end, unless it gave up.
    std::optional<Limit> limit() const;

private:
    struct Failure {
        Outcome outcome{};
        std::uint16_t mtu = 0;
        unsigned count = 0;

        bool is_refusal() const { return outcome == Outcome::over_local_mtu || outcome == Outcome::icmp_too_big; }
    };

    std::uint16_t largest_;
    std::uint16_t passed_;  // or, before the first control, the size that has to
    std::map<std::uint16_t, Failure> failures_;
    bool is_control_due_ = true;
    unsigned lost_controls_ = 0;
};

}  // namespace isthmus::ping
