// For commands that go on until a signal asks them to finish.
#pragma once

#include <initializer_list>

#include "lib/base/time.hpp"

namespace isthmus::cli {

/// They also cut short a request that waits for the gateway. With `once`, a second one ends the process.
void catch_interruptions(std::initializer_list<int> signals, bool once = false);
bool is_interrupted();

/// Waits until the time, any signal that has a handler, even a blocked one, or input on the descriptor.
void pause_until(Instant time, int descriptor = -1);

inline Duration from_seconds(double seconds) {
    return std::chrono::round<Duration>(std::chrono::duration<double>{seconds});
}

}  // namespace isthmus::cli
