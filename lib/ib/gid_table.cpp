#include <algorithm>

#include <isthmus/gid_table.hpp>

namespace isthmus {
namespace {

std::optional<GidError> fault_in(const GidEntry& entry) {
    if (!entry.key.gid.is_unicast() || entry.key.mac.is_multicast() || entry.prefix_length > 128) {
        return GidError::not_unicast;
    }
    if (entry.key.vlan.value > 4094) {
        return GidError::bad_vlan;
    }
    if (entry.gateway && entry.key.version == RoceVersion::v1) {
        return GidError::v1_gateway;
    }
    if (entry.gateway && (!entry.is_on_link(*entry.gateway) || *entry.gateway == entry.key.gid)) {
        return GidError::gateway_off_link;
    }
    return std::nullopt;
}

}  // namespace

NetworkType GidKey::network_type() const {
    if (version == RoceVersion::v1) {
        return NetworkType::roce_v1;
    }
    return gid.is_ipv4() ? NetworkType::roce_v2_ipv4 : NetworkType::roce_v2_ipv6;
}

GidEntry GidEntry::link_local(MacAddress mac, RoceVersion version) {
    const auto& m = mac.bytes;
    const auto first = static_cast<std::uint8_t>(m[0] ^ 2);
    const Gid gid{{0xfe, 0x80, 0, 0, 0, 0, 0, 0, first, m[1], m[2], 0xff, 0xfe, m[3], m[4], m[5]}};
    return {.key = {.gid = gid, .mac = mac, .version = version}, .prefix_length = 64};
}

std::string_view describe(GidError error) {
    switch (error) {
    case GidError::duplicate:
        return "another entry has the same address, MAC, VLAN and RoCE version, so their packets could not be told "
               "apart";
    case GidError::table_full:
        return "a port holds at most 255 GID entries";
    case GidError::not_unicast:
        return "an entry needs a unicast address and a unicast MAC";
    case GidError::bad_vlan:
        return "a VLAN is a number from 1 to 4094";
    case GidError::v1_gateway:
        return "RoCEv1 has no IP header and cannot cross a gateway; use RoCEv2";
    case GidError::gateway_off_link:
        break;
    }
    return "the gateway must be another address in the entry's own subnet";
}

tl::expected<GidIndex, GidError> GidTable::add(const GidEntry& entry) {
    if (const auto fault = fault_in(entry)) {
        return tl::unexpected(*fault);
    }
    if (match(entry.key) != nullptr) {
        return tl::unexpected(GidError::duplicate);
    }
    // A slot whose count is used up stays empty, so that no index is ever given out twice.
    auto slot = std::ranges::find_if(slots_, [](const Slot& s) { return !s.filled && s.index.value < 0xffffff00; });
    if (slot == slots_.end()) {
        if (slots_.size() == capacity) {
            return tl::unexpected(GidError::table_full);
        }
        slot = slots_.emplace(slot);
        slot->index.value = slots_.size() - 1;
    }
    slot->index.value += 0x100;
    slot->entry = entry;
    slot->filled = true;
    rehash();
    return slot->index;
}

bool GidTable::remove(GidIndex index) {
    if (find(index) == nullptr) {
        return false;
    }
    slots_[index.slot()].filled = false;
    rehash();
    return true;
}

bool GidTable::readdress(GidIndex index, const GidKey& key) {
    if (const Row* other = match(key); find(index) == nullptr || (other != nullptr && other->index != index)) {
        return false;
    }
    slots_[index.slot()].entry.key = key;
    rehash();
    return true;
}

void GidTable::rehash() {
    buckets_.fill(0);
    for (const Slot& slot : slots_) {
        if (slot.filled) {
            std::size_t bucket = first_bucket(slot.entry.key);
            while (buckets_[bucket] != 0) {
                bucket = (bucket + 1) % bucket_count;
            }
            buckets_[bucket] = slot.index.slot() + 1;
        }
    }
}

}  // namespace isthmus
