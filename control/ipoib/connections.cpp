#include "control/ipoib/connections.hpp"

#include <algorithm>

#include "lib/base/hash.hpp"
#include "lib/base/overloaded.hpp"
#include "lib/base/random.hpp"

namespace isthmus {
namespace {

using Ending = Peering::Ending;
using Refusal = ConnectionRequest::Refusal;

constexpr unsigned checks_per_idle_time = 4;
constexpr Duration longest_check_interval = std::chrono::seconds{10};
constexpr unsigned timers_per_call = 256;
constexpr Duration limit_warning_interval = std::chrono::minutes{1};
// A request that has crossed ours is repeated for less than this.
constexpr Duration longest_crossing = std::chrono::seconds{5};

}  // namespace

Connections::Connections(const Attachment& attachment, Settings settings, Neighborhood& neighborhood, Doubt doubt)
    : attachment_(attachment),
      settings_(std::move(settings)),
      neighborhood_(neighborhood),
      doubt_(std::move(doubt)),
      timer_(attachment.services.loop, [this] { on_timer(); }) {}

void Connections::follow_link(Pkey pkey) {
    if (settings_.connector == nullptr) {
        return;
    }
    const bool had_other_key = std::exchange(pkey_, pkey) != pkey;
    const Qpn qpn = attachment_.queue_pair->qpn();
    const bool had_other_qpn = std::exchange(qpn_, qpn) != qpn;
    // An adapter that is opened again may give our QPN, and with it our service, to another link.
    const bool is_active = attachment_.port.fabric().check_active().has_value();
    if (had_other_qpn || !is_active) {
        listener_.reset();
    }
    const Result<> listening = is_active ? listen() : settings_.connector->check_usable();
    is_listening_ = listening.has_value();
    problem_ = listening ? "" : listening.error().message;
    if (!listening) {
        listener_.reset();
    }
    const bool is_up = attachment_.mtu != 0;
    while (!peers_.empty() && (!listening || !is_up || had_other_key || had_other_qpn)) {
        stop(peers_.begin()->second);
    }
    // A link that is down has a cause of its own to report.
    if (is_up && std::exchange(reported_, problem_) != problem_) {
        if (listening) {
            log::info("{}: is in connected mode", attachment_.name);
        } else {
            log::warning("{}: stays in datagram mode: {}", attachment_.name, problem_);
        }
    }
}

bool Connections::is_outdated() const {
    return settings_.connector != nullptr && settings_.connector->check_usable().has_value() != is_listening();
}

void Connections::demand(const Key& key) {
    Peer& peer = peers_.try_emplace(key, *this, key).first->second;
    apply(peer, peer.peering.demand(EventLoop::now()));
}

Peering::Way Connections::way_to(const Key& key) const {
    const auto known = peers_.find(key);
    return known == peers_.end() ? Peering::Way::none : known->second.peering.way();
}

std::unique_ptr<Endpoint> Connections::make_endpoint(const Key& key) const {
    const Slot& slot = *peers_.at(key).sending();
    return attachment_.port.make_endpoint(attachment_.interface, slot.connection->pair().create_address_handle(),
                                          slot.mtu);
}

// A peer needs no neighbour entry of ours in order to send, and may be doing so on either connection.
void Connections::release(const Key& key) {
    if (const auto known = peers_.find(key); known != peers_.end()) {
        Peer& peer = known->second;
        const bool is_heard = peer.was_heard || peer.count().received != peer.counts.received;
        apply(peer, is_heard ? peer.peering.lose_interest() : peer.peering.stop());
    }
}

void Connections::stop(GidIndex entry, const Gid& gid) {
    auto next = peers_.lower_bound({entry, gid, Qpn{}});
    while (next != peers_.end() && next->first.entry == entry && next->first.gid == gid) {
        stop(next++->second);
    }
}

void Connections::verify(GidIndex entry, const Gid& gid, Lid lid) {
    auto next = peers_.lower_bound({entry, gid, Qpn{}});
    while (attachment_.is_managed() && next != peers_.end() && next->first.entry == entry && next->first.gid == gid) {
        Peer& peer = next++->second;
        if (peer.theirs.connection && peer.theirs.connection->status().path.destination.lid != lid) {
            apply_unpublished(peer, peer.peering.closed(Side::theirs, Ending::orderly, EventLoop::now()));
        }
    }
}

std::vector<Connections::Status> Connections::status(const std::optional<Key>& after, std::size_t enough) const {
    std::vector<Status> result;
    for (auto next = after ? peers_.upper_bound(*after) : peers_.begin();
         next != peers_.end() && result.size() < enough; ++next) {
        const auto& [key, peer] = *next;
        for (const Slot* const slot : {&peer.ours, &peer.theirs}) {
            if (slot->connection) {
                const ReliablePair& pair = slot->connection->pair();
                result.push_back({key, slot->connection->status(), slot == peer.sending(), pair.qpn(), slot->mtu,
                                  pair.statistics()});
            }
        }
    }
    return result;
}

Result<> Connections::listen() {
    if (Result<> usable = settings_.connector->check_usable(); !usable || listener_) {
        return usable;
    }
    return settings_.connector->listen(ipoib_service(qpn_), [this](ConnectionRequest& request) { on_request(request); })
        .map([&](std::unique_ptr<Connector::Listener> listener) { listener_ = std::move(listener); });
}

void Connections::on_request(ConnectionRequest& request) {
    const AddressVector& from = request.path().destination;
    if (std::ranges::count(settings_.entries, from.entry) == 0) {
        request.reject(Refusal::bad_gid);
        return;
    }
    const auto data = parse_private_data(request.private_data());
    if (!data || attachment_.mtu == 0 || request.pkey().partition() != pkey_.partition()) {
        request.reject(Refusal::consumer);
        return;
    }
    const Key key{from.entry, from.gid, data->datagram_qpn};
    const auto known = peers_.find(key);
    const bool replaces = known != peers_.end() && known->second.theirs.connection;
    if (!is_credible(key, from.lid)) {
        request.reject(Refusal::bad_gid);
        doubt_(key);
    } else if (replaces && !known->second.replacements.admit(EventLoop::now())) {
        request.reject(Refusal::no_resources);
    } else if (!replaces && initiated_.empty() && !has_room()) {
        request.reject(Refusal::no_queue_pair);
    } else {
        accept(request, peers_.try_emplace(key, *this, key).first->second, data->mtu, data->shares);
    }
}

// On InfiniBand the sender's GID is only its own claim. What is accepted before the path is known is left to verify().
bool Connections::is_credible(const Key& key, Lid sender) const {
    if (!attachment_.is_managed()) {
        return true;
    }
    if (const PathRecord* const path = neighborhood_.path_to(key)) {
        return path->destination.lid == sender;
    }
    const auto agrees = [&](const Slot& slot) {
        return !slot.connection || slot.connection->status().path.destination.lid == sender;
    };
    const auto known = peers_.find(key);
    return known == peers_.end() || (agrees(known->second.ours) && agrees(known->second.theirs));
}

void Connections::accept(ConnectionRequest& request, Peer& peer, std::uint16_t mtu, bool shares) {
    const Instant now = EventLoop::now();
    apply(peer, peer.peering.requested(shares));
    // A peer that shares would be using our connection if it still knew of it.
    if (shares && peer.peering.state().ours == Peering::Stage::open &&
        now - peer.ours.established_at > longest_crossing) {
        apply(peer, peer.peering.closed(Side::ours, Ending::orderly, now));
    }
    // We can fall back to datagrams, and Linux cannot.
    if (!has_room() && !initiated_.empty()) {
        Peer& yielding = peers_.at(*initiated_.begin());
        apply(yielding, yielding.peering.closed(Side::ours, Ending::failed, now));
    }
    peer.theirs.mtu = std::min(mtu, settings_.mtu);
    adopt(peer.theirs,
          has_room() ? request.accept(terms_for(peer.key), peer.theirs) : fail("max-connections is reached"));
}

// Windows ignores the MTU that we name, so a message may be as large as any.
Connection::Terms Connections::terms_for(const Key& key) const {
    return {.pair = {.context = static_cast<std::uint32_t>(attachment_.interface),
                     .pkey = pkey_,
                     .largest_message = largest_connected_mtu + sizeof(IpoibHeader),
                     .affinity = mix(key.gid.bytes, key.qpn.value)},
            .private_data = build_private_data({qpn_, settings_.mtu, true})};
}

Result<std::unique_ptr<Connection>> Connections::connect(Peer& peer) {
    const PathRecord* const path = neighborhood_.path_to(peer.key);
    if (path == nullptr) {
        return fail("its path is not known");
    }
    if (!has_room()) {
        return fail("max-connections is reached");
    }
    return settings_.connector->connect(ipoib_service(peer.key.qpn), *path, terms_for(peer.key), peer.ours);
}

void Connections::adopt(Slot& slot, Result<std::unique_ptr<Connection>> made) {
    if (!made) {
        slot.on_closed(failure_of(made));
        return;
    }
    slot.connection = std::move(*made);
    ++pair_count_;
    if (slot.side == Side::ours) {
        initiated_.insert(slot.peer.key);
    }
    slot.peer.active_at = EventLoop::now();
    slot.peer.check_at = slot.peer.active_at + check_interval();
    schedule(slot.peer);
}

bool Connections::has_room() {
    if (pair_count_ < settings_.limit) {
        return true;
    }
    if (const Instant now = EventLoop::now(); now >= next_limit_warning_) {
        next_limit_warning_ = now + limit_warning_interval;
        log::warning("{}: has {} connections, and no room for more; raise 'max-connections'", attachment_.name,
                     pair_count_);
    }
    return false;
}

// Publishing may lead to a demand for the same peer, so it waits until the connections are as the machine has them.
// What is sent meanwhile on one that has gone is counted and dropped.
void Connections::apply(Peer& peer, const Peering::Actions& actions) {
    const Key key = peer.key;
    bool has_new_way = false;
    bool connects = false;
    const Overloaded carry_out{
        [&](const Peering::Follow&) { peer.theirs.connection->pair().follow(peer.ours.connection->pair()); },
        [&](const Peering::Publish&) { has_new_way = true; },
        [&](const Peering::Close& close) {
            Slot& slot = peer.slot(close.side);
            pair_count_ -= slot.connection ? 1 : 0;
            slot.connection.reset();
            slot.mtu = 0;
            if (close.side == Side::ours) {
                initiated_.erase(key);
            }
        },
        [&](const Peering::Connect&) { connects = true; },
    };
    for (const Peering::Action& action : actions) {
        std::visit(carry_out, action);
    }
    if (connects) {
        adopt(peer.ours, connect(peer));
    } else {
        schedule(peer);
    }
    if (has_new_way) {
        neighborhood_.on_new_way(key);
    }
}

void Connections::apply_unpublished(Peer& peer, Peering::Actions actions) {
    std::erase_if(actions, [](const auto& action) { return std::holds_alternative<Peering::Publish>(action); });
    apply(peer, actions);
}

void Connections::stop(Peer& peer) {
    apply_unpublished(peer, peer.peering.stop());
}

void Connections::schedule(Peer& peer) {
    const Key key = peer.key;
    const bool is_connected = peer.ours.connection || peer.theirs.connection;
    const Instant due =
        std::min(peer.peering.deadline().value_or(Instant::max()), is_connected ? peer.check_at : Instant::max());
    const auto earliest = deadlines_.earliest();
    if (due != Instant::max()) {
        deadlines_.set(key, due);
    } else {
        deadlines_.cancel(key);
    }
    if (peer.peering.is_blank()) {
        peers_.erase(key);
    }
    if (deadlines_.earliest() != earliest) {
        timer_.fire_at(deadlines_.earliest());
    }
}

Duration Connections::check_interval() const {
    return std::min(settings_.idle_time / checks_per_idle_time, longest_check_interval);
}

void Connections::on_timer() {
    const Instant now = EventLoop::now();
    for (unsigned count = 0; count < timers_per_call; ++count) {
        const auto key = deadlines_.take_due(now);
        if (!key) {
            break;
        }
        Peer& peer = peers_.at(*key);
        if (peer.peering.deadline().value_or(Instant::max()) <= now) {
            apply(peer, peer.peering.expire(now, neighborhood_.has_traffic(*key)));
        } else {
            check_activity(peer, now);
        }
    }
    timer_.fire_at(deadlines_.earliest());
}

void Connections::check_activity(Peer& peer, Instant now) {
    const Counts before = std::exchange(peer.counts, peer.count());
    peer.was_heard = peer.counts.received > before.received;
    if (peer.counts != before) {
        peer.active_at = now;
    }
    peer.check_at = now + check_interval();
    apply(peer, now - peer.active_at >= settings_.idle_time ? peer.peering.reap() : Peering::Actions{});
}

bool Connections::Slot::on_reply(Bytes private_data) {
    const auto data = parse_private_data(private_data);
    mtu = data ? std::min(data->mtu, peer.owner.settings_.mtu) : 0;
    return data.has_value();
}

void Connections::Slot::on_established() {
    established_at = EventLoop::now();
    peer.owner.apply(peer, peer.peering.established(side));
}

void Connections::Slot::on_closed(const Result<>& how) {
    Ending ending = Ending::orderly;
    if (!how) {
        log::debug("{}: no connection {} {}, QPN {}: {}", peer.owner.attachment_.name,
                   side == Side::ours ? "to" : "from", peer.key.gid, peer.key.qpn, how.error().message);
        const bool has_delivered = connection && connection->pair().statistics().tx_messages != 0;
        ending = has_delivered ? Ending::failed_after_delivering : Ending::failed;
    }
    peer.owner.apply(peer, peer.peering.closed(side, ending, EventLoop::now()));
}

Connections::Peer::Peer(Connections& its_owner, const Key& its_key)
    : owner(its_owner), key(its_key), peering(static_cast<std::uint32_t>(random_seed())) {}

const Connections::Slot* Connections::Peer::sending() const {
    if (peering.way() == Peering::Way::theirs) {
        return &theirs;
    }
    return peering.way() == Peering::Way::ours ? &ours : nullptr;
}

Connections::Counts Connections::Peer::count() const {
    Counts sum;
    for (const Slot* const slot : {&ours, &theirs}) {
        if (slot->connection) {
            const ReliablePair::Statistics statistics = slot->connection->pair().statistics();
            sum.sent += statistics.tx_messages;
            sum.received += statistics.rx_messages;
        }
    }
    return sum;
}

}  // namespace isthmus
