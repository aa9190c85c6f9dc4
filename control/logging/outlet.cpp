#include "control/logging/outlet.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace isthmus::log {
namespace {

/// Gives up on an error, which there is nowhere to report.
void write_all(int descriptor, std::string_view text) {
    while (!text.empty()) {
        if (const ssize_t written = ::write(descriptor, text.data(), text.size()); written > 0) {
            text.remove_prefix(written);
        } else if (written < 0 && errno == EAGAIN) {
            pollfd writable{.fd = descriptor, .events = POLLOUT};
            poll(&writable, 1, -1);
        } else if (written == 0 || errno != EINTR) {
            return;
        }
    }
}

}  // namespace

struct Outlet::Queue {
    int descriptor = -1;
    std::size_t room = 0;
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<std::string> lines;  // the first stays until it is written
    std::size_t lost = 0;
    bool has_thread = false;

    [[noreturn]] void drain() {
        std::unique_lock lock{mutex};
        while (true) {
            changed.wait(lock, [&] { return !lines.empty(); });
            const std::string& line = lines.front();
            lock.unlock();
            write_all(descriptor, line);
            lock.lock();
            room += line.size();
            lines.pop_front();
            changed.notify_all();
        }
    }
};

Outlet::Outlet(int descriptor, std::size_t room) : queue_(std::make_shared<Queue>()) {
    queue_->descriptor = descriptor;
    queue_->room = room;
    struct stat status{};
    is_file_ = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

void Outlet::write(std::string line) {
    if (is_file_) {
        write_all(queue_->descriptor, line);
        return;
    }
    const std::scoped_lock lock{queue_->mutex};
    if (line.size() > queue_->room) {
        ++queue_->lost;
        return;
    }
    queue_->room -= line.size();
    queue_->lines.push_back(std::move(line));
    queue_->changed.notify_all();
    // Not before the first line: by then the control thread is pinned, and this one keeps off the workers' CPUs too.
    if (!std::exchange(queue_->has_thread, true)) {
        std::thread{[queue = queue_] { queue->drain(); }}.detach();
    }
}

std::size_t Outlet::take_lost() {
    const std::scoped_lock lock{queue_->mutex};
    return queue_->lines.empty() ? std::exchange(queue_->lost, 0) : 0;
}

void Outlet::flush(Duration patience) {
    std::unique_lock lock{queue_->mutex};
    queue_->changed.wait_for(lock, patience, [&] { return queue_->lines.empty(); });
}

}  // namespace isthmus::log
