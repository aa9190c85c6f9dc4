#include "control/event_loop.hpp"

#include <event2/event.h>

#include <stdexcept>

#include "control/log.hpp"

namespace isthmus {
namespace {

event_base* create_base() {
    event_set_log_callback([](int /*severity*/, const char* message) { log::warning("libevent: {}", message); });
    const std::unique_ptr<event_config, void (*)(event_config*)> settings{event_config_new(), event_config_free};
    event_config_set_flag(settings.get(), EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    event_base* const base = event_base_new_with_config(settings.get());
    if (base == nullptr) {
        throw std::runtime_error{"cannot create the event loop; check the limit on open files"};
    }
    return base;
}

void call_action(evutil_socket_t /*source*/, short /*kind*/, void* action) {
    (*static_cast<std::function<void()>*>(action))();
}

}  // namespace

Trigger::Trigger(EventLoop& loop, int source, short kind, std::function<void()> action)
    : action_(std::move(action)), event_(event_new(loop.base(), source, kind, call_action, &action_), event_free) {
    if (!event_ || (kind != 0 && event_add(event_.get(), nullptr) != 0)) {
        throw std::bad_alloc{};
    }
}

Trigger::Trigger(EventLoop& loop, std::function<void()> action) : Trigger(loop, -1, 0, std::move(action)) {}

std::unique_ptr<Trigger> Trigger::when_readable(EventLoop& loop, int descriptor, std::function<void()> action) {
    return std::unique_ptr<Trigger>{new Trigger{loop, descriptor, EV_READ | EV_PERSIST, std::move(action)}};
}

std::unique_ptr<Trigger> Trigger::on_signal(EventLoop& loop, int signal, std::function<void()> action) {
    return std::unique_ptr<Trigger>{new Trigger{loop, signal, EV_SIGNAL | EV_PERSIST, std::move(action)}};
}

Trigger::~Trigger() = default;

void Trigger::fire_at(std::optional<Instant> time) {
    if (time) {
        fire_in(*time - EventLoop::now());
    } else {
        event_del(event_.get());
    }
}

void Trigger::fire_in(Duration delay) {
    const auto microseconds = std::chrono::ceil<std::chrono::microseconds>(std::max(delay, Duration{})).count();
    const timeval timeout{.tv_sec = microseconds / 1'000'000, .tv_usec = microseconds % 1'000'000};
    event_add(event_.get(), &timeout);
}

EventLoop::EventLoop() : base_(create_base(), event_base_free), posted_trigger_(*this, [this] { run_posted(); }) {}

void EventLoop::run() {
    event_base_dispatch(base());
}

void EventLoop::stop() {
    event_base_loopbreak(base());
}

void EventLoop::post(std::function<void()> action) {
    if (posted_.empty()) {
        posted_trigger_.fire_in({});
    }
    posted_.push_back(std::move(action));
}

void EventLoop::run_posted() {
    while (!posted_.empty()) {
        const std::function<void()> action = std::move(posted_.front());
        posted_.pop_front();
        action();
    }
}

}  // namespace isthmus
