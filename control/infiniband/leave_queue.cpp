#include "control/infiniband/leave_queue.hpp"

namespace isthmus {
namespace {

constexpr Duration join_lifetime = std::chrono::milliseconds{250};  // in the fabric

}  // namespace

LeaveQueue::LeaveQueue(EventLoop& loop, Reclaimer* workers) : workers_(workers), timer_(loop, [this] { send_due(); }) {}

// A worker that is held up may still have copies of the join, whose time in the fabric has not begun.
void LeaveQueue::on_join_ended() {
    const auto start_waiting = [this] { joins_gone_at_ = EventLoop::now() + join_lifetime; };
    start_waiting();
    after_queued_sends(start_waiting);
}

void LeaveQueue::add(std::function<void()> send) {
    after_queued_sends([this, send = std::move(send)] {
        waiting_.push_back({joins_gone_at_, send});
        send_due();
    });
}

void LeaveQueue::after_queued_sends(std::function<void()> action) {
    if (workers_ == nullptr) {
        action();
    } else {
        workers_->then(lifetime_.guard(std::move(action)));
    }
}

void LeaveQueue::send_due() {
    for (; !waiting_.empty() && waiting_.front().due <= EventLoop::now(); waiting_.pop_front()) {
        waiting_.front().send();
    }
    timer_.fire_at(waiting_.empty() ? std::nullopt : std::optional{waiting_.front().due});
}

}  // namespace isthmus
