#include "cli/interruption.hpp"

#include <poll.h>

#include <algorithm>
#include <csignal>

namespace isthmus::cli {
namespace {

volatile std::sig_atomic_t was_caught = 0;

void note(int /*signal*/) {
    was_caught = 1;
}

void note_first(int signal) {
    if (was_caught != 0) {
        std::signal(signal, SIG_DFL);
        std::raise(signal);
    }
    was_caught = 1;
}

}  // namespace

void catch_interruptions(std::initializer_list<int> signals, bool once) {
    struct sigaction action{};
    action.sa_handler = once ? note_first : note;
    for (const int signal : signals) {
        sigaction(signal, &action, nullptr);
    }
}

bool is_interrupted() {
    return was_caught != 0;
}

// Signals are blocked from the test to the wait, so that none is missed between them.
void pause_until(Instant time, int descriptor) {
    sigset_t all;
    sigset_t none;
    sigset_t usual;
    sigfillset(&all);
    sigemptyset(&none);
    sigprocmask(SIG_BLOCK, &all, &usual);
    if (!is_interrupted()) {
        const Duration left = std::max<Duration>(time - std::chrono::steady_clock::now(), {});
        const auto seconds = std::chrono::floor<std::chrono::seconds>(left);
        const timespec timeout{.tv_sec = seconds.count(), .tv_nsec = (left - seconds).count()};
        pollfd input{.fd = descriptor, .events = POLLIN};
        ppoll(&input, 1, &timeout, &none);
    }
    sigprocmask(SIG_SETMASK, &usual, nullptr);
}

}  // namespace isthmus::cli
