// Writes lines to a descriptor without ever waiting for its reader.
#pragma once

#include <memory>
#include <string>

#include "lib/base/time.hpp"

namespace isthmus::log {

/// O_NONBLOCK would not do, as it holds for every process that shares the pipe or terminal. So a thread does the
/// waiting. A file has no reader, and is written at once, so that it lacks nothing after a crash.
class Outlet {
public:
    /// Up to `room` bytes wait. Lines beyond that are lost.
    Outlet(int descriptor, std::size_t room);

    void write(std::string line);
    /// The number lost since the last call, once the reader has caught up.
    std::size_t take_lost();
    /// Waits until all is written, but no longer than this.
    void flush(Duration patience);

private:
    struct Queue;

    std::shared_ptr<Queue> queue_;  // shared with the thread, which may be stuck and so is never joined
    bool is_file_ = false;
};

}  // namespace isthmus::log
