#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <system_error>

#include "dataplane/descriptor.hpp"
#include "lib/base/time.hpp"

namespace isthmus {

/// Wakes a thread that sleeps.
class Doorbell {
public:
    Doorbell() : event_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
        if (!event_) {
            throw std::system_error{errno, std::generic_category(), "eventfd"};
        }
    }

    void ring() const { eventfd_write(event_.get(), 1); }

    void reset() const {
        eventfd_t rings = 0;
        eventfd_read(event_.get(), &rings);
    }

    /// `limit` is less than a second.
    void wait(Duration limit) const {
        pollfd readable{.fd = event_.get(), .events = POLLIN};
        const timespec timeout{.tv_nsec = limit.count()};
        if (ppoll(&readable, 1, &timeout, nullptr) > 0) {
            reset();
        }
    }

    int descriptor() const { return event_.get(); }

private:
    Descriptor event_;
};

}  // namespace isthmus
