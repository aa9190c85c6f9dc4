// Virtual time and chance. The product's clock and seeds come from here, so a run follows from its seed alone.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <random>

#include "lib/base/time.hpp"

namespace isthmus::simulation {

using namespace std::chrono_literals;

/// One at a time. It outlives all that is set on it.
class Timeline {
public:
    using Agenda = std::multimap<Instant, std::function<void()>>;

    explicit Timeline(std::uint64_t seed);
    Timeline(const Timeline&) = delete;
    Timeline& operator=(const Timeline&) = delete;
    ~Timeline();

    Instant now() const { return now_; }
    Duration elapsed() const { return now_ - beginning; }
    Agenda::iterator after(Duration delay, std::function<void()> action);
    void cancel(Agenda::iterator entry) { agenda_.erase(entry); }
    void run_for(Duration time);

    std::uint64_t draw() { return random_(); }
    /// The library's distributions differ from one implementation to the next.
    std::size_t below(std::size_t bound) { return draw() % bound; }
    bool chance(unsigned percent) { return percent != 0 && below(100) < percent; }
    Duration up_to(Duration most) { return Duration{below(most.count() + 1)}; }

private:
    static constexpr Instant beginning{1h};

    Instant now_ = beginning;
    Agenda agenda_;
    std::mt19937_64 random_;
};

Timeline& timeline();

/// A timer that can be set again. Destroying it cancels it.
class Alarm {
public:
    explicit Alarm(std::function<void()> action) : action_(std::move(action)) {}
    Alarm(const Alarm&) = delete;
    Alarm& operator=(const Alarm&) = delete;
    ~Alarm() { cancel(); }

    void set(Duration delay);
    void cancel();
    bool is_set() const { return entry_.has_value(); }

private:
    std::function<void()> action_;
    std::optional<Timeline::Agenda::iterator> entry_;
};

}  // namespace isthmus::simulation
