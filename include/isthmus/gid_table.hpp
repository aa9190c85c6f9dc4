// A RoCE port's GID table, which decides where a packet belongs.
#pragma once

#include <tl/expected.hpp>

#include <optional>
#include <string_view>
#include <vector>

#include <isthmus/wire.hpp>

namespace isthmus {

/// Names one entry for its lifetime. A slot may be used again, an index never: a stale one finds nothing.
struct GidIndex {
    std::uint32_t value = 0;  // the slot in the low byte, and above it how often the slot has been filled

    constexpr std::uint8_t slot() const { return static_cast<std::uint8_t>(value); }
    auto operator<=>(const GidIndex&) const = default;
};

/// Everything a packet is matched on. A GID alone identifies nothing: it may stand in several entries.
struct GidKey {
    Gid gid;
    MacAddress mac;
    VlanId vlan;
    RoceVersion version = RoceVersion::v2;

    NetworkType network_type() const;
    bool operator==(const GidKey& other) const {
        return std::memcmp(this, &other, sizeof gid + sizeof mac + sizeof vlan + sizeof version) == 0;  // no padding
    }
};

struct GidEntry {
    GidKey key;
    std::uint8_t prefix_length = 128;  // of the GID, so an IPv4 /24 is 120
    std::optional<Gid> gateway;

    /// The link-local entry that every port has, by modified EUI-64.
    static GidEntry link_local(MacAddress mac, RoceVersion version = RoceVersion::v1);

    bool is_on_link(const Gid& remote) const { return is_of_family(remote) && is_near(remote); }
    /// Whether a unicast packet sent through this entry can get to `remote`.
    bool reaches(const Gid& remote) const { return is_of_family(remote) && (gateway || is_near(remote)); }

private:
    bool is_of_family(const Gid& remote) const { return remote.is_ipv4() == key.gid.is_ipv4() && remote.is_unicast(); }
    bool is_near(const Gid& remote) const {
        const auto ours = std::bit_cast<std::array<Be64, 2>>(key.gid);
        const auto theirs = std::bit_cast<std::array<Be64, 2>>(remote);
        const int shared_bits = ours[0] == theirs[0] ? 64 + std::countl_zero(ours[1].value() ^ theirs[1].value())
                                                     : std::countl_zero(ours[0].value() ^ theirs[0].value());
        return shared_bits >= prefix_length || remote.is_link_local();
    }
};

enum class GidError : std::uint8_t { duplicate, table_full, not_unicast, bad_vlan, v1_gateway, gateway_off_link };
std::string_view describe(GidError error);

/// A plain value. To change it under readers, change a copy and publish that.
class GidTable {
public:
    static constexpr std::size_t capacity = 255;

    struct Row {
        GidIndex index;
        GidEntry entry;
    };

    tl::expected<GidIndex, GidError> add(const GidEntry& entry);
    /// False if there is no such entry.
    bool remove(GidIndex index);

    /// Gives an entry another key under the same index, for a port that is told its address. False if there is no such
    /// entry, or if another has that key.
    bool readdress(GidIndex index, const GidKey& key);

    /// The one entry that a unicast packet with these headers belongs to, or null.
    const Row* match(const GidKey& key) const {
        for (std::size_t bucket = first_bucket(key); buckets_[bucket] != 0; bucket = (bucket + 1) % bucket_count) {
            const Slot& slot = slots_[buckets_[bucket] - 1];
            if (slot.entry.key == key) {
                return &slot;
            }
        }
        return nullptr;
    }

    /// Null once the entry has been removed.
    const GidEntry* find(GidIndex index) const {
        if (index.slot() >= slots_.size()) {
            return nullptr;
        }
        const Slot& slot = slots_[index.slot()];
        return slot.index == index && slot.filled ? &slot.entry : nullptr;
    }

private:
    struct alignas(64) Slot : Row {
        bool filled = false;
    };
    static constexpr std::size_t bucket_count = 512;

    static std::size_t first_bucket(const GidKey& key) {
        std::uint32_t low_word = 0;
        std::memcpy(&low_word, &key.gid.bytes[12], sizeof low_word);
        return (low_word ^ key.mac.bytes[5] ^ (key.vlan.value << 8)) * 0x9e3779b1U >> 23;
    }
    void rehash();

    std::vector<Slot> slots_;
    std::array<std::uint8_t, bucket_count> buckets_{};  // slot + 1, by linear probing
};

}  // namespace isthmus
