#pragma once

#include <atomic>

namespace isthmus {

/// A pointer to one key's entry in a DestinationTable, which the table keeps current while it is asked to. It is no
/// part of its holder's value: a copy is empty, and all are equal. It is set with a release, and before the entry that
/// it pointed at is retired, so it is one more link to the entry under the table's own rules.
template <class T>
class Shortcut {
public:
    Shortcut() = default;
    Shortcut(const Shortcut& /*other*/) {}
    Shortcut& operator=(const Shortcut&) = delete;

    /// Null if it knows of no entry.
    const T* get() const { return entry_.load(std::memory_order_acquire); }
    void set(const T* entry) const { entry_.store(entry, std::memory_order_release); }

    bool operator==(const Shortcut& /*other*/) const { return true; }

private:
    mutable std::atomic<const T*> entry_{nullptr};
};

}  // namespace isthmus
