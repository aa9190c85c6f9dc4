#include "tests/virtual/doorbells.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <set>

namespace isthmus::simulation {
namespace {

// Beyond any real descriptor, so closing one does nothing.
constexpr int first_doorbell = 1 << 30;

/// The thread that reads a configuration rings too.
struct Doorbells {
    std::mutex mutex;
    std::condition_variable has_changed;
    std::set<int> rung;
    int next = first_doorbell;
};

Doorbells& doorbells() {
    static auto* const all = new Doorbells;  // it outlives the threads that are left at exit
    return *all;
}

}  // namespace

std::vector<int> await_readable(const std::vector<int>& descriptors, std::chrono::milliseconds patience) {
    const auto is_readable = [](int descriptor) {
        pollfd real{descriptor, POLLIN};
        return descriptor >= first_doorbell ? doorbells().rung.contains(descriptor) : poll(&real, 1, 0) == 1;
    };
    std::vector<int> readable;
    std::unique_lock lock{doorbells().mutex};
    doorbells().has_changed.wait_for(lock, patience, [&] {
        std::ranges::copy_if(descriptors, std::back_inserter(readable), is_readable);
        return !readable.empty();
    });
    return readable;
}

}  // namespace isthmus::simulation

using isthmus::simulation::doorbells;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int eventfd(unsigned /*count*/, int /*flags*/) noexcept {
    return doorbells().next++;
}

int eventfd_write(int descriptor, eventfd_t /*count*/) {
    const std::scoped_lock lock{doorbells().mutex};
    doorbells().rung.insert(descriptor);
    doorbells().has_changed.notify_one();
    return 0;
}

int eventfd_read(int descriptor, eventfd_t* /*count*/) {
    const std::scoped_lock lock{doorbells().mutex};
    return doorbells().rung.erase(descriptor) != 0 ? 0 : -1;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
