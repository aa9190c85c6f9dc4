#include "control/ipoib/paths.hpp"

#include <algorithm>

#include "lib/base/back_off.hpp"

namespace isthmus {
namespace {

constexpr std::size_t most_waiting_per_path = 8;
constexpr std::size_t most_waiting = 4096;
// For a path that is in use but could not be confirmed, and for one that packets keep asking for in vain.
constexpr BackOff retry_in_use{std::chrono::milliseconds{400}, std::chrono::seconds{30}};
constexpr BackOff retry_missing{std::chrono::milliseconds{200}, std::chrono::seconds{1}};

template <class Map>
auto paths_through(Map& paths, GidIndex entry, const std::optional<Gid>& gid) {
    const Gid highest{to_bytes(~Uint128{})};
    return std::pair{paths.lower_bound({entry, gid.value_or(Gid{})}),
                     paths.upper_bound({entry, gid.value_or(highest)})};
}

/// An adapter's handle is made anew for each answer.
bool lead_the_same_way(PathRecord first, const PathRecord& second) {
    first.destination.resolved = second.destination.resolved;
    return first == second;
}

}  // namespace

Paths::Paths(const Attachment& attachment, Connections::Settings connections, std::function<void()> on_peer_change)
    : attachment_(attachment),
      on_peer_change_(std::move(on_peer_change)),
      retry_timer_(attachment.services.loop, [this] { retry(); }),
      connections_(attachment, std::move(connections), *this,
                   [this](const Connections::Key& peer) { doubt({peer.entry, peer.gid}); }) {}

void Paths::install(const IpAddress& neighbor, const Station& station) {
    const Key key = key_of(station);
    const auto known = path_of_.find(neighbor);
    const bool moved = known != path_of_.end() && known->second != key;
    if (moved) {
        unlink(neighbor);
    }
    path_of_[neighbor] = key;
    Path& path = paths_[key];
    const Neighbor current{qpn_of(station), accepts_connections(std::get<IpoibAddress>(station.address))};
    release_peer(key, std::exchange(path.neighbors[neighbor], current));
    if (path.record) {
        set_endpoint(key, path, neighbor);
        return;
    }
    if (path.is_quiet()) {
        attachment_.services.set_endpoint(attachment_.interface, neighbor, nullptr);
        return;
    }
    if (moved) {
        attachment_.services.tables.endpoints.withdraw(Destination::neighbor(attachment_.interface, neighbor));
    }
    query(key, path);
}

void Paths::withdraw(const IpAddress& neighbor) {
    unlink(neighbor);
    attachment_.services.set_endpoint(attachment_.interface, neighbor, nullptr);
}

bool Paths::was_used(const IpAddress& neighbor) {
    const auto link = path_of_.find(neighbor);
    if (link == path_of_.end()) {
        return false;
    }
    Neighbor& known = paths_.at(link->second).neighbors.at(neighbor);
    collect_use(neighbor, known);
    return std::exchange(known.was_used, false);
}

void Paths::send_to(const Station& station, EtherType type, Bytes packet) {
    const Key key = key_of(station);
    Path& path = paths_[key];
    if (path.record && !path.suspect) {
        transmit(path, qpn_of(station), type, packet);
    } else if (attachment_.mtu == 0 || path.is_quiet()) {
        attachment_.services.count_drop(attachment_.mtu == 0 ? Drop::interface_down : Drop::unresolved);
        forget_if_unused(key);
    } else if (path.waiting.size() < most_waiting_per_path && waiting_count_ < most_waiting) {
        path.waiting.push_back({qpn_of(station), type, {packet.begin(), packet.end()}});
        ++waiting_count_;
        query(key, path);
    } else {
        attachment_.services.count_drop(Drop::hold_queue_full);
        forget_if_unused(key);
    }
}

void Paths::add_peer(const Station& peer) {
    peers_.push_back(peer);
    Path& path = paths_[key_of(peer)];
    path.is_peer = true;
    query(key_of(peer), path);
}

std::vector<std::unique_ptr<Endpoint>> Paths::make_peer_endpoints(GidIndex entry) const {
    std::vector<std::unique_ptr<Endpoint>> endpoints;
    for (const Station& peer : peers_) {
        if (auto endpoint = peer.entry == entry ? make_endpoint(paths_.at(key_of(peer)), qpn_of(peer)) : nullptr) {
            endpoints.push_back(std::move(endpoint));
        }
    }
    return endpoints;
}

void Paths::on_heard(const Station& station, Lid source) {
    if (const Lid known = lid_of(station); known != Lid{} && known != source) {
        doubt(key_of(station));
    }
}

Lid Paths::lid_of(const Station& station) const {
    const auto known = paths_.find(key_of(station));
    return known != paths_.end() && known->second.record ? known->second.record->destination.lid : Lid{};
}

void Paths::refresh() {
    for (auto& [key, path] : paths_) {
        path.failures = 0;
        query(key, path);
    }
}

void Paths::remake_endpoints() {
    for (auto& [key, path] : paths_) {
        if (path.record) {
            if (attachment_.mtu == 0) {
                path.record->destination.resolved.reset();  // it would keep open an adapter that wants to go
            }
            set_endpoints(key, path);
        }
    }
}

bool Paths::holds_path(GidIndex entry, const std::optional<Gid>& gid) const {
    const auto [first, last] = paths_through(paths_, entry, gid);
    return std::any_of(first, last, [](const auto& path) { return path.second.record.has_value(); });
}

void Paths::refresh_path(GidIndex entry, const std::optional<Gid>& gid) {
    for (auto [path, last] = paths_through(paths_, entry, gid); path != last; ++path) {
        ask_again(path->first, path->second);
    }
}

const PathRecord* Paths::path_to(const Connections::Key& peer) const {
    const auto known = paths_.find({peer.entry, peer.gid});
    return known != paths_.end() && known->second.record ? &*known->second.record : nullptr;
}

// Without a record the neighbours wait for the open query, or have been refused.
void Paths::on_new_way(const Connections::Key& peer) {
    if (const auto known = paths_.find({peer.entry, peer.gid}); known != paths_.end() && known->second.record) {
        for (const auto& [address, neighbor] : known->second.neighbors) {
            if (neighbor.is_behind(peer)) {
                set_endpoint(known->first, known->second, address);
            }
        }
    }
}

bool Paths::has_traffic(const Connections::Key& peer) {
    bool found = false;
    if (const auto known = paths_.find({peer.entry, peer.gid}); known != paths_.end()) {
        for (auto& [address, neighbor] : known->second.neighbors) {
            if (neighbor.is_behind(peer)) {
                collect_use(address, neighbor);
                found |= std::exchange(neighbor.had_traffic, false);
            }
        }
    }
    return found;
}

void Paths::collect_use(const IpAddress& address, Neighbor& neighbor) const {
    if (attachment_.services.tables.endpoints.take_use(Destination::neighbor(attachment_.interface, address))) {
        neighbor.was_used = neighbor.had_traffic = true;
    }
}

std::unique_ptr<Endpoint> Paths::make_endpoint(const Path& path, Qpn qpn) const {
    return path.record ? attachment_.make_endpoint(path.record->destination, qpn, path.record->mtu) : nullptr;
}

void Paths::transmit(const Path& path, Qpn qpn, EtherType type, Bytes packet) const {
    if (auto endpoint = make_endpoint(path, qpn)) {
        attachment_.services.channel.transmit(std::move(endpoint), type, packet);
    } else {
        attachment_.services.count_drop(Drop::unresolved);
    }
}

void Paths::query(const Key& key, Path& path) {
    if (attachment_.mtu == 0 || std::exchange(path.querying, true)) {
        return;
    }
    attachment_.administrator->query_path(
        {key.first, key.second, attachment_.pkey},
        attachment_.lifetime.guard([this, key](const Result<PathRecord>& answer) { on_answer(key, answer); }));
}

void Paths::doubt(const Key& key) {
    if (Path& path = paths_[key]; EventLoop::now() >= path.quiet_until) {
        query(key, path);
        path.suspect = path.querying;
    }
}

void Paths::ask_again(const Key& key, Path& path) {
    path.outdated = path.querying;
    query(key, path);
}

// Learning of a neighbour makes no connection: only a packet that waits for it does.
void Paths::set_endpoint(const Key& key, const Path& path, const IpAddress& address) {
    const Services& services = attachment_.services;
    const Neighbor& neighbor = path.neighbors.at(address);
    const Destination destination = Destination::neighbor(attachment_.interface, address);
    const Connections::Key peer{key.first, key.second, neighbor.qpn};
    Peering::Way way = Peering::Way::datagram;
    if (neighbor.accepts_connections && connections_.is_listening() && path.record && attachment_.mtu != 0) {
        if (services.channel.is_awaited(destination)) {
            connections_.demand(peer);
        }
        way = connections_.way_to(peer);
    }
    if (way == Peering::Way::none) {
        services.tables.endpoints.withdraw(destination);
    } else if (way == Peering::Way::datagram) {
        services.set_endpoint(attachment_.interface, address, make_endpoint(path, neighbor.qpn));
    } else {
        services.set_endpoint(attachment_.interface, address, connections_.make_endpoint(peer));
    }
}

void Paths::set_endpoints(const Key& key, const Path& path) {
    for (const auto& [address, neighbor] : path.neighbors) {
        set_endpoint(key, path, address);
    }
}

// A subnet administrator in trouble says little about the fabric, which goes on forwarding, so the old path stays until
// a new one is known or its neighbours stop answering. On RoCE the answer is the underlay's own.
void Paths::on_failure(const Key& key, Path& path) {
    if (!attachment_.is_managed()) {
        path.record.reset();
    }
    path.quiet_until = EventLoop::now() + retry_missing.after(path.failures, random_seed());
    retries_.set(key,
                 path.record ? EventLoop::now() + retry_in_use.after(path.failures, random_seed()) : path.quiet_until);
    retry_timer_.fire_at(retries_.earliest());
    ++path.failures;
}

void Paths::on_answer(const Key& key, const Result<PathRecord>& answer) {
    Path& path = paths_.at(key);
    const std::optional<PathRecord> before = path.record;
    path.querying = false;
    if (answer) {
        path.record = *answer;
        path.failures = 0;
        retries_.cancel(key);
    } else {
        log::debug("{}: no path to {}: {}", attachment_.name, key.second, answer.error().message);
        on_failure(key, path);
    }
    const bool changed = path.record != before;
    if (std::exchange(path.suspect, false) && !changed) {
        path.quiet_until = EventLoop::now() + retry_missing.longest;  // a port may have several LIDs
    }
    if (before && (!path.record || !lead_the_same_way(*before, *path.record))) {
        connections_.stop(key.first, key.second);
    } else if (!before && path.record) {
        connections_.verify(key.first, key.second, path.record->destination.lid);
    }
    // Without a path, workers that hold packets must hear of it even if nothing changed.
    if (changed || !path.record) {
        set_endpoints(key, path);
    }
    waiting_count_ -= path.waiting.size();
    for (const Waiting& waiting : std::exchange(path.waiting, {})) {
        transmit(path, waiting.qpn, waiting.type, waiting.packet);
    }
    if (path.is_peer && changed) {
        on_peer_change_();
    }

    if (std::exchange(path.outdated, false)) {
        query(key, path);
    }
    forget_if_unused(key);
}

void Paths::unlink(const IpAddress& neighbor) {
    if (const auto link = path_of_.extract(neighbor)) {
        const Neighbor former = paths_.at(link.mapped()).neighbors.extract(neighbor).mapped();
        release_peer(link.mapped(), former);
        forget_if_unused(link.mapped());
    }
}

void Paths::release_peer(const Key& key, const Neighbor& former) {
    const Connections::Key peer{key.first, key.second, former.qpn};
    const auto is_behind = [&](const auto& other) { return other.second.is_behind(peer); };
    if (former.accepts_connections && std::ranges::none_of(paths_.at(key).neighbors, is_behind)) {
        connections_.release(peer);
    }
}

void Paths::forget_if_unused(const Key& key) {
    const Path& path = paths_.at(key);
    if (path.neighbors.empty() && path.waiting.empty() && !path.is_peer && !path.querying &&
        (path.record || !path.is_quiet())) {
        retries_.cancel(key);
        paths_.erase(key);
    }
}

void Paths::retry() {
    while (const auto key = retries_.take_due(EventLoop::now())) {
        if (Path& path = paths_.at(*key); path.record || path.is_peer) {
            query(*key, path);
        } else {
            forget_if_unused(*key);
        }
    }
    retry_timer_.fire_at(retries_.earliest());
}

}  // namespace isthmus
