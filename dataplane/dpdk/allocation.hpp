#pragma once

#include <atomic>
#include <stdexcept>
#include <string>

namespace isthmus {

/// Thrown, like std::bad_alloc, where DPDK's heap cannot hold a pool, ring or table.
struct OutOfDpdkMemory : std::runtime_error {
    explicit OutOfDpdkMemory(const std::string& what)
        : std::runtime_error("DPDK has no memory for " + what +
                             "; reserve more hugepages, or without them give it more with `eal: [-m, MEGABYTES]`") {}
};

template <class T>
T* allocated(T* object, const char* what) {
    if (object == nullptr) {
        throw OutOfDpdkMemory{what};
    }
    return object;
}

/// DPDK wants each pool, ring and table to have a name of its own.
inline std::string unique_name(const char* kind) {
    static std::atomic<unsigned> count = 0;
    return std::string{kind} + "_" + std::to_string(count++);
}

}  // namespace isthmus
