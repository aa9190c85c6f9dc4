#include "control/ipoib/paths.hpp"

#include <algorithm>

namespace isthmus {
namespace {

constexpr std::size_t most_waiting_per_path = 8;
constexpr std::size_t most_waiting = 4096;
constexpr Duration peer_retry_time = std::chrono::milliseconds{200};

template <class Map>
auto paths_through(Map& paths, GidIndex entry, const std::optional<Gid>& gid) {
    const Gid highest{to_bytes(~Uint128{})};
    return std::pair{paths.lower_bound({entry, gid.value_or(Gid{})}),
                     paths.upper_bound({entry, gid.value_or(highest)})};
}

}  // namespace

Paths::Paths(const Attachment& attachment, std::function<void()> on_peer_change)
    : attachment_(attachment),
      on_peer_change_(std::move(on_peer_change)),
      peer_timer_(attachment.services.loop, [this] { retry_peers(); }) {}

void Paths::install(const IpAddress& neighbor, const Station& station) {
    const Key key = key_of(station);
    const auto known = path_of_.find(neighbor);
    const bool moved = known != path_of_.end() && known->second != key;
    if (moved) {
        unlink(neighbor);
    }
    path_of_[neighbor] = key;
    Path& path = paths_[key];
    path.neighbors[neighbor] = qpn_of(station);
    if (path.record) {
        attachment_.services.set_endpoint(attachment_.interface, neighbor, make_endpoint(path, qpn_of(station)));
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

void Paths::send_to(const Station& station, EtherType type, Bytes packet) {
    const Key key = key_of(station);
    Path& path = paths_[key];
    if (path.record) {
        transmit(path, qpn_of(station), type, packet);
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

void Paths::restart() {
    for (auto& [key, path] : paths_) {
        path.record.reset();
        query(key, path);
    }
}

bool Paths::holds_path(GidIndex entry, const std::optional<Gid>& gid) const {
    const auto [first, last] = paths_through(paths_, entry, gid);
    return std::any_of(first, last, [](const auto& path) { return path.second.record.has_value(); });
}

void Paths::refresh_path(GidIndex entry, const std::optional<Gid>& gid) {
    for (auto [path, last] = paths_through(paths_, entry, gid); path != last; ++path) {
        path->second.outdated = path->second.querying;
        query(path->first, path->second);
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
    attachment_.administrator->query_path({key.first, key.second, attachment_.pkey},
                                          [this, key](const Result<PathRecord>& answer) { on_answer(key, answer); });
}

void Paths::on_answer(const Key& key, const Result<PathRecord>& answer) {
    const auto known = paths_.find(key);
    if (known == paths_.end()) {
        return;
    }
    Path& path = known->second;
    path.querying = false;
    if (!answer) {
        log::debug("{}: no path to {}: {}", attachment_.name, key.second, answer.error().message);
    }
    const std::optional<PathRecord> record = answer ? std::optional{*answer} : std::nullopt;
    const bool changed = std::exchange(path.record, record) != record;
    // Without a path, workers that hold packets must hear of it even if nothing changed.
    if (changed || !record) {
        for (const auto& [neighbor, qpn] : path.neighbors) {
            attachment_.services.set_endpoint(attachment_.interface, neighbor, make_endpoint(path, qpn));
        }
    }
    waiting_count_ -= path.waiting.size();
    for (const Waiting& waiting : std::exchange(path.waiting, {})) {
        transmit(path, waiting.qpn, waiting.type, waiting.packet);
    }
    if (path.is_peer && changed) {
        on_peer_change_();
    }
    if (path.is_peer && !record) {
        peer_timer_.fire_in(peer_retry_time);
    }
    if (std::exchange(path.outdated, false)) {
        query(key, path);
    }
    forget_if_unused(key);
}

void Paths::unlink(const IpAddress& neighbor) {
    if (const auto link = path_of_.extract(neighbor)) {
        paths_.at(link.mapped()).neighbors.erase(neighbor);
        forget_if_unused(link.mapped());
    }
}

void Paths::forget_if_unused(const Key& key) {
    const Path& path = paths_.at(key);
    if (path.neighbors.empty() && path.waiting.empty() && !path.is_peer) {
        paths_.erase(key);
    }
}

void Paths::retry_peers() {
    for (const Station& peer : peers_) {
        if (Path& path = paths_.at(key_of(peer)); !path.record) {
            query(key_of(peer), path);
        }
    }
}

}  // namespace isthmus
