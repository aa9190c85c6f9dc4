#include "control/blocking_calls.hpp"

#include <algorithm>

namespace isthmus {

BlockingCalls::BlockingCalls(EventLoop& loop, std::size_t most_threads)
    : most_threads_(most_threads),
      on_bell_(Trigger::when_readable(loop, bell_.descriptor(), [this] { run_sequels(); })) {}

BlockingCalls::~BlockingCalls() {
    {
        const std::scoped_lock lock{mutex_};
        ending_ = true;
    }
    has_work_.notify_all();
    std::ranges::for_each(threads_, &std::thread::join);
}

void BlockingCalls::submit(std::function<Sequel()> call) {
    const std::scoped_lock lock{mutex_};
    calls_.push_back(std::move(call));
    if (busy_ + calls_.size() > threads_.size() && threads_.size() < most_threads_) {
        threads_.emplace_back([this] { serve(); });  // on the control thread's CPU
    }
    has_work_.notify_one();
}

void BlockingCalls::serve() {
    pthread_setname_np(pthread_self(), "blocking-calls");
    std::unique_lock lock{mutex_};
    for (;;) {
        has_work_.wait(lock, [this] { return ending_ || !calls_.empty(); });
        if (ending_) {
            return;
        }
        auto call = std::move(calls_.front());
        calls_.pop_front();
        ++busy_;
        lock.unlock();
        Sequel sequel = std::exchange(call, nullptr)();
        lock.lock();
        --busy_;
        sequels_.push_back(std::move(sequel));
        bell_.ring();
    }
}

void BlockingCalls::run_sequels() {
    bell_.reset();
    std::unique_lock lock{mutex_};
    const std::vector<Sequel> due = std::exchange(sequels_, {});
    lock.unlock();
    for (const Sequel& sequel : due) {
        sequel();
    }
}

}  // namespace isthmus
