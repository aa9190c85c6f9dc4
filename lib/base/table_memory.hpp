// Memory for what workers look up. It is packed into transparent huge pages where the kernel allows, since a random
// lookup in a large table would otherwise miss the TLB at every step. For the tables' one writer only.
#pragma once

#include <memory_resource>

namespace isthmus {

/// For small objects. What is freed is kept for others of its size.
std::pmr::memory_resource& table_memory();
/// For blocks of megabytes.
std::pmr::memory_resource& huge_pages();

/// A base for classes that belong in table_memory(), each object on cache lines of its own.
struct InTableMemory {
    // NOLINTNEXTLINE(misc-new-delete-overloads,cert-dcl54-cpp): the sized one below is its match
    static void* operator new(std::size_t size) { return table_memory().allocate(size, 64); }
    static void operator delete(void* object, std::size_t size) { table_memory().deallocate(object, size, 64); }
};

}  // namespace isthmus
