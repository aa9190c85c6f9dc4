#pragma once

#include <cassert>
#include <cstring>
#include <new>
#include <span>
#include <type_traits>

namespace isthmus {

/// How many frames a worker takes from a port at once.
inline constexpr std::size_t burst_size = 32;

/// A vector that lives on the stack and costs nothing to make. One frame can become several packets, hence the room.
template <class T>
class Burst {
    static_assert(std::is_trivially_copyable_v<T>);

public:
    static constexpr std::size_t capacity = 2 * burst_size;

    Burst() {}  // NOLINT(modernize-use-equals-default): that would zero the items

    /// For the hottest loops: it keeps its place in a register, where the burst's own size would be read again after
    /// every store to a packet. Nothing else may touch the burst until finish().
    class Appender {
    public:
        explicit Appender(Burst& burst) : burst_(burst), next_(burst.end()) {}

        T& add() {
            assert(next_ != burst_.items_ + capacity);
            return *next_++;
        }
        template <class... Fields>
        void emplace(const Fields&... fields) {
            new (&add()) T{fields...};
        }
        /// All that the burst holds.
        std::span<T> finish() {
            burst_.size_ = next_ - burst_.items_;
            return {burst_.items_, next_};
        }
        void pop() { --next_; }
        void clear() { next_ = burst_.items_; }

    private:
        Burst& burst_;
        T* next_;
    };

    Appender appender() { return Appender{*this}; }
    void push(const T& item) { add() = item; }

    /// The place for a new item, to be filled field by field. Building one elsewhere and copying it costs far more:
    /// a wide load has to wait for the narrow stores before it to reach the cache.
    T& add() {
        assert(!full());
        return items_[size_++];
    }
    template <class... Fields>
    void emplace(const Fields&... fields) {
        new (&add()) T{fields...};
    }
    void append(std::span<const T> items) {
        assert(items.size() <= room());
        std::memcpy(static_cast<void*>(end()), items.data(), items.size_bytes());
        size_ += items.size();
    }
    void pop() { --size_; }
    void clear() { size_ = 0; }

    bool empty() const { return size_ == 0; }
    bool full() const { return size_ == capacity; }
    std::size_t size() const { return size_; }
    std::size_t room() const { return capacity - size_; }
    T* data() { return items_; }
    T* begin() { return items_; }
    T* end() { return items_ + size_; }
    T& operator[](std::size_t index) { return items_[index]; }

private:
    std::size_t size_ = 0;
    union {
        T items_[capacity];  // NOLINT(modernize-avoid-c-arrays,readability-identifier-naming)
    };
};

}  // namespace isthmus
