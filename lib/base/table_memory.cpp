#include "lib/base/table_memory.hpp"

#include <sys/mman.h>

namespace isthmus {
namespace {

constexpr std::size_t huge_page_size = 2 << 20;

class HugePages final : public std::pmr::memory_resource {
    void* do_allocate(std::size_t size, std::size_t /*alignment*/) override {
        void* const block = ::operator new(size, std::align_val_t{huge_page_size});
        madvise(block, size, MADV_HUGEPAGE);  // small pages will do, if it fails
        return block;
    }
    void do_deallocate(void* block, std::size_t /*size*/, std::size_t /*alignment*/) override {
        ::operator delete(block, std::align_val_t{huge_page_size});
    }
    bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

}  // namespace

std::pmr::memory_resource& huge_pages() {
    static HugePages pages;
    return pages;
}

// Weak, as the simulation has its own.
[[gnu::weak]] std::pmr::memory_resource& table_memory() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    return *std::pmr::new_delete_resource();  // so that it sees an entry which is freed too early
#else
    static std::pmr::monotonic_buffer_resource chunks{huge_page_size, &huge_pages()};
    static std::pmr::unsynchronized_pool_resource pools{{.largest_required_pool_block = 4096}, &chunks};
    return pools;
#endif
}

}  // namespace isthmus
