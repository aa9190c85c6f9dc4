#include "dataplane/tables/destination_map.hpp"

#include <rte_hash.h>
#include <rte_memory.h>

#include "dataplane/dpdk/allocation.hpp"

namespace isthmus {
namespace {

static_assert(Burst<Destination>::capacity <= RTE_HASH_LOOKUP_BULK_MAX);

std::uint32_t hash_key(const void* key, std::uint32_t /*size*/, std::uint32_t /*seed*/) {
    return static_cast<const Destination*>(key)->hash();
}

int compare_keys(const void* left, const void* right, std::size_t /*size*/) {
    return *static_cast<const Destination*>(left) == *static_cast<const Destination*>(right) ? 0 : 1;
}

rte_hash* create_hash(std::size_t capacity, bool shared) {
    const std::string name = unique_name("destinations");
    const rte_hash_parameters parameters{
        .name = name.c_str(),
        .entries = static_cast<std::uint32_t>(capacity),
        .key_len = sizeof(Destination),
        .hash_func = hash_key,
        .socket_id = SOCKET_ID_ANY,
        // Chained buckets make the capacity hold whatever addresses the wire supplies.
        .extra_flag = static_cast<std::uint8_t>(RTE_HASH_EXTRA_FLAGS_EXT_TABLE |
                                                (shared ? RTE_HASH_EXTRA_FLAGS_RW_CONCURRENCY_LF : 0))};
    rte_hash* const hash = allocated(rte_hash_create(&parameters), "a hash table");
    rte_hash_set_cmp_func(hash, compare_keys);
    return hash;
}

/// A deleted key's place, which a reader may still be comparing.
struct KeySlot {
    KeySlot(const rte_hash* table, std::int32_t at) : hash(table), position(at) {}
    KeySlot(const KeySlot&) = delete;
    KeySlot& operator=(const KeySlot&) = delete;
    ~KeySlot() { rte_hash_free_key_with_position(hash, position); }

    const rte_hash* hash;
    std::int32_t position;
};

}  // namespace

DestinationMap::DestinationMap(std::size_t capacity, Collector* collector)
    : hash_(create_hash(capacity, collector != nullptr), rte_hash_free), collector_(collector) {}

void* DestinationMap::find(const Destination& key) const {
    void* value = nullptr;
    return rte_hash_lookup_with_hash_data(hash_.get(), &key, key.hash(), &value) >= 0 ? value : nullptr;
}

void DestinationMap::find_all(std::span<const Destination> keys, void** values) const {
    std::array<const void*, Burst<Destination>::capacity> pointers;
    std::array<hash_sig_t, Burst<Destination>::capacity> hashes;
    for (std::size_t i = 0; i < keys.size(); ++i) {
        pointers[i] = &keys[i];
        hashes[i] = keys[i].hash();
        values[i] = nullptr;
    }
    std::uint64_t hits = 0;
    if (!keys.empty()) {
        rte_hash_lookup_with_hash_bulk_data(hash_.get(), pointers.data(), hashes.data(), keys.size(), &hits, values);
    }
}

bool DestinationMap::set(const Destination& key, void* value) {
    return rte_hash_add_key_data(hash_.get(), &key, value) == 0;
}

void DestinationMap::erase(const Destination& key) {
    const std::int32_t position = rte_hash_del_key(hash_.get(), &key);
    if (position >= 0 && collector_ != nullptr) {
        collector_->retire(as_garbage(std::make_unique<KeySlot>(hash_.get(), position)));
    }
}

std::vector<void*> DestinationMap::values() const {
    std::vector<void*> result;
    const void* key = nullptr;
    void* value = nullptr;
    for (std::uint32_t next = 0; rte_hash_iterate(hash_.get(), &key, &value, &next) >= 0;) {
        result.push_back(value);
    }
    return result;
}

}  // namespace isthmus
