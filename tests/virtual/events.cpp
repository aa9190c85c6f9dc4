// Takes the place of libevent's loop. Timers go on the timeline.
#include <event2/event.h>

#include "tests/virtual/hardware.hpp"

using isthmus::simulation::Hardware;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-identifier-naming)
struct event_base {
    Hardware& machine;
};

struct event {
    Hardware& machine;
    int descriptor;
    std::function<void()> action;
    isthmus::simulation::Alarm alarm{[this] { fire(); }};

    void fire() {
        if (machine.is_control_stalled) {
            alarm.set(std::chrono::milliseconds{20});
        } else if (!machine.has_loop_ended) {
            machine.take_turn(std::function{action});  // which may free this
        }
    }
};

event_base* event_base_new_with_config(const event_config* /*settings*/) {
    return new event_base{*Hardware::current};
}

void event_base_free(event_base* base) {
    delete base;
}

int event_base_loopbreak(event_base* base) {
    base->machine.has_loop_ended = true;
    return 0;
}

event* event_new(event_base* base, int descriptor, short /*kind*/, event_callback_fn call, void* argument) {
    return new event{base->machine, descriptor, [=] { call(-1, 0, argument); }};
}

int event_add(event* added, const timeval* timeout) {
    using namespace std::chrono;
    if (timeout == nullptr) {
        added->machine.readers[added->descriptor] = added->action;
    } else {
        // A turn takes time, or a timer that sets itself would stop the clock.
        added->alarm.set(seconds{timeout->tv_sec} + microseconds{timeout->tv_usec + 1});
    }
    return 0;
}

int event_del(event* removed) {
    removed->alarm.cancel();
    return 0;
}

void event_free(event* freed) {
    freed->machine.readers.erase(freed->descriptor);
    delete freed;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-identifier-naming)
