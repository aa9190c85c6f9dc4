#include "dataplane/verbs/errands.hpp"

#include <algorithm>
#include <utility>

namespace isthmus::verbs {

void Errands::submit(const Peer& peer, Errand errand) {
    const std::scoped_lock lock{mutex_};
    const auto [place, is_new] = waiting_.try_emplace(peer);
    place->second.push_back(std::move(errand));
    if (is_new) {
        line_.push_back(peer);
    }
    if (!ending_ && threads_.size() < std::min(waiting_.size(), most_threads)) {
        threads_.emplace_back([this, thread = threads_.size()] { serve(thread); });  // on the control thread's CPU
    }
    has_work_.notify_one();
}

std::size_t Errands::waiting_for(const Peer& peer) {
    const std::scoped_lock lock{mutex_};
    const auto found = waiting_.find(peer);
    return found == waiting_.end() ? 0 : found->second.size();
}

void Errands::serve(std::size_t thread) {
    pthread_setname_np(pthread_self(), "connector");
    std::unique_lock lock{mutex_};
    for (;;) {
        has_work_.wait(lock, [this] { return ending_ || !line_.empty(); });
        if (ending_) {
            return;
        }
        const auto served = waiting_.find(line_.front());
        line_.pop_front();
        if (std::deque<Errand>& errands = served->second; !errands.empty()) {
            Errand errand = std::move(errands.front());
            errands.pop_front();
            ++busy_;
            lock.unlock();
            Sequel sequel = std::exchange(errand, nullptr)(thread);
            lock.lock();
            --busy_;
            if (sequel) {
                sequels_.push_back(std::move(sequel));
            }
        }
        if (served->second.empty()) {
            waiting_.erase(served);
        } else {
            line_.push_back(served->first);
        }
    }
}

void Errands::run_sequels() {
    std::unique_lock lock{mutex_};
    const std::vector<Sequel> due = std::exchange(sequels_, {});
    lock.unlock();
    for (const Sequel& sequel : due) {
        sequel();
    }
}

bool Errands::cancel() {
    const std::scoped_lock lock{mutex_};
    for (auto& [peer, errands] : waiting_) {
        errands.clear();
    }
    sequels_.clear();
    return busy_ == 0;
}

void Errands::finish() {
    {
        const std::scoped_lock lock{mutex_};
        ending_ = true;
    }
    has_work_.notify_all();
    std::ranges::for_each(threads_, &std::thread::join);
    threads_.clear();
    cancel();
}

}  // namespace isthmus::verbs
