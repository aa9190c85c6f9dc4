// Runs calls that wait on threads of their own, so that the event loop never does.
#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "control/event_loop.hpp"
#include "dataplane/worker/doorbell.hpp"

namespace isthmus {

class BlockingCalls {
public:
    /// What a call returns: the rest of its work, for the event loop.
    using Sequel = std::function<void()>;

    BlockingCalls(EventLoop& loop, std::size_t most_threads);
    BlockingCalls(const BlockingCalls&) = delete;
    BlockingCalls& operator=(const BlockingCalls&) = delete;
    /// Waits for the calls that have begun, and forgets the others.
    ~BlockingCalls();

    void submit(std::function<Sequel()> call);

private:
    void serve();
    void run_sequels();

    std::size_t most_threads_;
    Doorbell bell_;
    std::unique_ptr<Trigger> on_bell_;
    std::vector<std::thread> threads_;

    std::mutex mutex_;
    std::condition_variable has_work_;
    std::deque<std::function<Sequel()>> calls_;
    std::vector<Sequel> sequels_;
    std::size_t busy_ = 0;
    bool ending_ = false;
};

}  // namespace isthmus
