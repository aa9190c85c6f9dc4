// The control thread's one event loop, over libevent.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "dataplane/clock.hpp"

struct event;
struct event_base;

namespace isthmus {

class EventLoop;

/// Calls a function from the loop. Destroying it cancels that.
class Trigger {
public:
    /// A timer, which does nothing until it is set.
    Trigger(EventLoop& loop, std::function<void()> action);
    static std::unique_ptr<Trigger> when_readable(EventLoop& loop, int descriptor, std::function<void()> action);
    static std::unique_ptr<Trigger> on_signal(EventLoop& loop, int signal, std::function<void()> action);
    Trigger(const Trigger&) = delete;
    Trigger& operator=(const Trigger&) = delete;
    ~Trigger();

    /// Replaces the earlier setting. No time means never.
    void fire_at(std::optional<Instant> time);
    void fire_in(Duration delay);

private:
    Trigger(EventLoop& loop, int source, short kind, std::function<void()> action);

    std::function<void()> action_;
    std::unique_ptr<::event, void (*)(::event*)> event_;
};

class EventLoop {
public:
    EventLoop();

    static Instant now() { return clock_now(); }

    void run();
    void stop();

    /// Runs `action` after the current one has returned, so that no state machine is entered twice.
    void post(std::function<void()> action);
    /// Runs what was posted, and what that posts.
    void run_posted();

    event_base* base() const { return base_.get(); }

private:
    std::unique_ptr<event_base, void (*)(event_base*)> base_;
    std::deque<std::function<void()>> posted_;
    Trigger posted_trigger_;
};

}  // namespace isthmus
