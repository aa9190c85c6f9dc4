// Static neighbours, of interfaces and of GID entries, and the `neighbor-cache` that holds them.
#include <algorithm>

#include "control/config/sections.hpp"

namespace isthmus::config {
namespace {

constexpr std::uint32_t smallest_cache = 16;
constexpr std::uint32_t largest_cache = 4'000'000;

/// Reads the keys of one map of neighbours. The parser has compared their text; this compares their value.
class NeighborKeys {
public:
    std::optional<IpAddress> read(const Value& key) {
        const auto address = read_address(key);
        if (!address) {
            return std::nullopt;
        }
        if (const auto [first, is_new] = lines_.try_emplace(*address, key.position().line); !is_new) {
            return key.error("duplicate neighbor {}; the first is on line {}", to_string(*address), first->second);
        }
        return address;
    }

private:
    std::map<IpAddress, unsigned> lines_;
};

std::optional<LinkAddress> read_neighbor_link_address(const Value& value, const InterfaceDraft& draft) {
    if (draft.is_on(PortType::ethernet)) {
        return read_link_address(value, LinkType::ethernet);
    }
    if (!draft.is_on_fabric()) {
        const auto either = parse_link_address(value.text());
        return either ? either : value.expected("a link address of 6 or 20 bytes");
    }
    const auto address = read_link_address(value, LinkType::ipoib);
    if (address) {
        check_reachable(value, std::get<IpoibAddress>(*address).gid, draft);
    }
    return address;
}

void resolve_neighbors(const Value& value, InterfaceDraft& draft) {
    NeighborKeys keys;
    for (const Value& entry : value.entries()) {
        const auto address = keys.read(entry.key());
        if (address && check_remote(entry.key(), *address, draft) && !draft.is_on_link(*address)) {
            entry.key().error(
                "{} is not on the link of interface {}; give the interface an address in its subnet, or "
                "a route to it without 'via'",
                to_string(*address), quote(draft.interface.name));
        }
        if (const auto link_address = read_neighbor_link_address(entry, draft); address && link_address) {
            draft.interface.neighbors.emplace(*address, *link_address);
        }
    }
}

void read_cache_size(const Value& value, Draft& draft) {
    if (const auto size = read_number(value, smallest_cache, largest_cache)) {
        draft.config.neighbor_cache.size = *size;
        draft.cache_size = value;
    }
}

template <Duration NeighborCache::* Field>
Key<Draft, NeighborCache> time_key(std::string_view name) {
    return {name,
            [](const Value& value, Draft& draft) { assign(draft.config.neighbor_cache.*Field, read_duration(value)); },
            [](Printer& out, const NeighborCache& cache) { out.put(format_duration(cache.*Field)); }};
}

const Keys<Draft, NeighborCache> cache_keys{{
    {"size", read_cache_size, [](Printer& out, const NeighborCache& cache) { out.put(cache.size); }},
    time_key<&NeighborCache::reachable_time>("reachable-time"),
    time_key<&NeighborCache::retransmit_time>("retransmit-time"),
    time_key<&NeighborCache::stale_time>("stale-time"),
}};

std::size_t count_neighbors(const Config& config) {
    std::size_t count = 0;
    for (const Interface& interface : config.interfaces) {
        count += interface.neighbors.size();
    }
    for (const Port& port : config.ports) {
        for (const GidEntry& entry : port.gids) {
            count += entry.neighbors.size();
        }
    }
    return count;
}

}  // namespace

void read_neighbors(const Value& value, InterfaceDraft& draft) {
    // Routes also say what is on the link.
    draft.root.deferred.emplace_back([value, &draft] { resolve_neighbors(value, draft); });
}

void read_underlay_neighbors(const Value& value, const std::optional<isthmus::GidEntry>& entry,
                             std::map<IpAddress, MacAddress>& neighbors) {
    NeighborKeys keys;
    for (const Value& neighbor : value.entries()) {
        const auto address = keys.read(neighbor.key());
        if (address && entry && address->gid() == entry->key.gid) {
            neighbor.key().error("{} is the entry's own address", to_string(*address));
        } else if (address && entry && !entry->is_on_link(address->gid())) {
            neighbor.key().error("{} is not in the entry's subnet; for a node behind a gateway, list the gateway",
                                 to_string(*address));
        }
        if (const auto mac = read_mac(neighbor); address && mac) {
            neighbors.emplace(*address, *mac);
        }
    }
}

bool check_remote(const Value& place, const IpAddress& address, const InterfaceDraft& draft) {
    if (draft.is_own(address)) {
        place.error("{} is this gateway's own address; give the other node's", to_string(address));
        return false;
    }
    if (draft.broadcasts.contains(address)) {
        place.error("{} is a broadcast address of interface {}", to_string(address), quote(draft.interface.name));
        return false;
    }
    return check_family(place, address, draft);
}

void read_neighbor_cache(const Value& value, Draft& draft) {
    cache_keys.read(value, draft);
}

void print_neighbor_cache(Printer& out, const Config& config) {
    cache_keys.print(out, config.neighbor_cache);
}

void fit_neighbor_cache(const Value& root, Draft& draft) {
    std::size_t& size = draft.config.neighbor_cache.size;
    const std::size_t configured = count_neighbors(draft.config);
    if (!draft.cache_size && configured > size / 2) {
        size = std::min<std::size_t>(configured + size, largest_cache);
    }
    if (configured > size) {
        draft.cache_size.value_or(root).error(
            "a neighbor cache of size {} cannot hold the {} configured neighbors; raise it, up to {}", size, configured,
            largest_cache);
    }
}

}  // namespace isthmus::config
