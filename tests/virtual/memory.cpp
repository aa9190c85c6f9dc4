// Takes the place of DPDK's pools and rings, and of the tables' memory. Each object is a block of the C library's heap,
// so AddressSanitizer sees an mbuf that is overrun or used after it was freed, and thousands of gateways fit.
#include <malloc.h>
#include <rte_mbuf.h>
#include <rte_ring.h>

#include "lib/base/table_memory.hpp"
#include "tests/virtual/hardware.hpp"

namespace isthmus::simulation {

Hardware* Hardware::current = nullptr;

namespace {

constexpr std::align_val_t cache_line{RTE_CACHE_LINE_SIZE};

/// A pool's buffers in use form a ring, as they go with it.
struct Links {
    Links* previous = this;
    Links* next = this;
};

/// Its data room follows.
struct Block {
    Links links;
    Tag tag = 0;
    bool was_sent = false;
    rte_mbuf mbuf{};

    static Block& of(void* mbuf) { return *reinterpret_cast<Block*>(static_cast<char*>(mbuf) - offsetof(Block, mbuf)); }
};

struct HeapPool {
    rte_mempool pool{};
    rte_pktmbuf_pool_private sizes{};  // where DPDK looks for them
    Links in_use;
    unsigned used = 0;

    static HeapPool& of(const rte_mempool* pool) { return *static_cast<HeapPool*>(pool->pool_data); }
};

void release(HeapPool& pool, Block& block) {
    block.links.previous->next = block.links.next;
    block.links.next->previous = block.links.previous;
    --pool.used;
    --Hardware::current->buffers;
    ::operator delete(&block, cache_line);
}

int put_buffers(rte_mempool* pool, void* const* buffers, unsigned count) {
    for (void* const buffer : std::span{buffers, count}) {
        Block& block = Block::of(buffer);
        if (block.tag != 0 && !block.was_sent) {
            Hardware::current->unsent.push_back(block.tag);
        }
        release(HeapPool::of(pool), block);
    }
    return 0;
}

unsigned count_free_buffers(const rte_mempool* pool) {
    return pool->size - HeapPool::of(pool).used;
}

int get_buffers(rte_mempool* pool, void** buffers, unsigned count) {
    if (count > count_free_buffers(pool) || timeline().chance(Hardware::current->allocation_failures)) {
        return -ENOBUFS;
    }
    std::generate_n(buffers, count, [&] { return take_buffer(pool, std::nullopt, 0); });
    return 0;
}

int heap_operations() {
    static const rte_mempool_ops operations{.name = "heap",
                                            .alloc = [](rte_mempool*) { return 0; },
                                            .enqueue = put_buffers,
                                            .dequeue = get_buffers,
                                            .get_count = count_free_buffers};
    static const int index = rte_mempool_register_ops(&operations);
    return index;
}

/// It counts what has cache lines of its own, and so no container's spare room.
class CountedMemory final : public std::pmr::memory_resource {
    void* do_allocate(std::size_t size, std::size_t alignment) override {
        Hardware::current->table_objects += alignment == RTE_CACHE_LINE_SIZE ? 1 : 0;
        return ::operator new(size, std::align_val_t{alignment});
    }
    void do_deallocate(void* object, std::size_t /*size*/, std::size_t alignment) override {
        Hardware::current->table_objects -= alignment == RTE_CACHE_LINE_SIZE ? 1 : 0;
        ::operator delete(object, std::align_val_t{alignment});
    }
    bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

}  // namespace

rte_mbuf* take_buffer(rte_mempool* pool, std::optional<std::size_t> size, Tag tag) {
    HeapPool& owner = HeapPool::of(pool);
    if (count_free_buffers(pool) == 0) {
        return nullptr;
    }
    const std::size_t room = size ? RTE_PKTMBUF_HEADROOM + *size : owner.sizes.mbuf_data_room_size;
    auto* const block = new (::operator new(sizeof(Block) + room, cache_line)) Block{.tag = tag};
    block->links = {&owner.in_use, owner.in_use.next};
    owner.in_use.next = owner.in_use.next->previous = &block->links;
    ++owner.used;
    ++Hardware::current->buffers;

    rte_mbuf* const mbuf = &block->mbuf;
    mbuf->pool = pool;
    mbuf->buf_addr = block + 1;
    mbuf->buf_iova = RTE_BAD_IOVA;
    mbuf->buf_len = room;
    rte_mbuf_refcnt_set(mbuf, 1);
    rte_pktmbuf_reset(mbuf);
    return mbuf;
}

void note_sent(rte_mbuf* segment) {
    Block::of(RTE_MBUF_DIRECT(segment) ? segment : rte_mbuf_from_indirect(segment)).was_sent = true;
}

}  // namespace isthmus::simulation

std::pmr::memory_resource& isthmus::table_memory() {
    static simulation::CountedMemory memory;
    return memory;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
rte_mempool* rte_pktmbuf_pool_create(const char* /*name*/, unsigned count, unsigned /*cache_size*/,
                                     std::uint16_t /*private_size*/, std::uint16_t room, int socket) {
    auto* const made = new isthmus::simulation::HeapPool{.sizes = {.mbuf_data_room_size = room}};
    made->pool.pool_data = made;
    made->pool.size = count;
    made->pool.socket_id = socket;
    made->pool.ops_index = isthmus::simulation::heap_operations();
    return &made->pool;
}

void rte_mempool_free(rte_mempool* pool) {
    using namespace isthmus::simulation;
    const std::unique_ptr<HeapPool> going{&HeapPool::of(pool)};
    while (going->used != 0) {
        release(*going, *reinterpret_cast<Block*>(going->in_use.next));
    }
}

rte_ring* rte_ring_create_elem(const char* name, unsigned item_size, unsigned count, int /*socket*/, unsigned flags) {
    void* const memory = ::operator new(rte_ring_get_memsize_elem(item_size, count), isthmus::simulation::cache_line);
    rte_ring_init(static_cast<rte_ring*>(memory), name, count, flags);
    return static_cast<rte_ring*>(memory);
}

void rte_ring_free(rte_ring* ring) {
    ::operator delete(ring, isthmus::simulation::cache_line);
}

// A reload would have it walk the heap of every gateway.
int malloc_trim(std::size_t /*pad*/) noexcept {
    return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
