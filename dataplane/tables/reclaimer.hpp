// Frees what the control thread has taken out of the workers' tables, without ever waiting for them.
//
// An object goes in two steps. After an RCU grace period no worker can find it any more, so no new send can name it.
// The sends posted until then are noted, queue by queue, and it is destroyed once they have all completed.
//
// Ordering. A reader reports quiescence, or goes offline, with a release, and is_ripe() acquires that: so the reader's
// loads, and its stores to `posted`, come before we read the watermarks or free anything. seal() takes its token with a
// release after the object was unlinked, and a reader acquires the token before it reports it: so it cannot find the
// object again. One that comes online passes a full fence, as seal() does. `completed` is released after the last use.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <functional>
#include <vector>

#include "lib/base/garbage.hpp"

struct rte_rcu_qsbr;

namespace isthmus {

/// How far a queue has got whose entries point into the tables. Each count has one writer, which stores with release.
struct Watermark {
    alignas(64) std::atomic<std::uint64_t> posted{0};
    alignas(64) std::atomic<std::uint64_t> completed{0};

    static void advance(std::atomic<std::uint64_t>& count, std::size_t items) {
        count.store(count.load(std::memory_order_relaxed) + items, std::memory_order_release);
    }
};

class Reclaimer final : public Collector {
public:
    /// The queues that one send may pass, in that order. It enters the next before it counts as completed in one.
    enum class Stage : std::uint8_t { commands, handover, device };

    explicit Reclaimer(std::size_t readers);
    Reclaimer(const Reclaimer&) = delete;
    Reclaimer& operator=(const Reclaimer&) = delete;
    /// The readers must have stopped.
    ~Reclaimer();

    /// A reader's side: it holds no pointer into a table while offline, or across quiescent().
    void online(std::size_t reader) const;
    void offline(std::size_t reader) const;
    void quiescent(std::size_t reader) const;

    void watch(const Watermark& queue, Stage stage) { queues_.at(static_cast<std::size_t>(stage)).push_back(&queue); }

    void retire(Garbage garbage) override;
    template <class T>
    void retire(std::unique_ptr<T> object) {
        if (object) {
            retire(as_garbage(std::move(object)));
        }
    }
    /// Calls `action` from collect(), once everything retired before it is gone.
    void then(std::function<void()> action) { actions_.push_back(std::move(action)); }

    void collect();

    bool is_empty() const { return open_.empty() && batches_.empty() && actions_.empty(); }

private:
    struct Batch {
        std::vector<Garbage> garbage;
        std::vector<std::function<void()>> actions;
        std::uint64_t grace_token = 0;
        bool unreachable = false;
        std::size_t stage = 0;              // the sends have left those before it
        std::vector<std::uint64_t> posted;  // by queue of that stage
    };

    void seal();
    bool is_ripe(Batch& batch) const;

    std::unique_ptr<rte_rcu_qsbr, void (*)(void*)> rcu_;
    std::array<std::vector<const Watermark*>, 3> queues_;  // by stage
    std::vector<Garbage> open_;
    std::vector<std::function<void()>> actions_;
    std::deque<Batch> batches_;
};

/// One immutable value that workers read and the control thread replaces. It is built before the release that
/// publishes it, and readers acquire, so they see it whole.
template <class T>
class Published {
public:
    Published() = default;
    Published(const Published&) = delete;
    Published& operator=(const Published&) = delete;
    ~Published() { delete get(); }

    /// Null until something is published.
    const T* get() const { return current_.load(std::memory_order_acquire); }

    void publish(T value, Reclaimer& reclaimer) {
        const T* const replaced = current_.exchange(new T{std::move(value)}, std::memory_order_release);
        reclaimer.retire(std::unique_ptr<const T>{replaced});
    }

private:
    std::atomic<const T*> current_{nullptr};
};

}  // namespace isthmus
