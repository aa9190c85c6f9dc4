// The workers' side: finds a packet's connection, and gets the work to its owner.
#include "dataplane/reliable/reliable_service.hpp"

#include "dataplane/fabric/soft_transport.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/base/random.hpp"

namespace isthmus {
namespace {

bool has_met_congestion(const Arrival& arrival) {
    constexpr unsigned experienced = 3;
    const std::uint8_t* const ip = data_of(arrival.mbuf);
    return (arrival.type == NetworkType::roce_v2_ipv4 && (ip[1] & experienced) == experienced) ||
           (arrival.type == NetworkType::roce_v2_ipv6 && (ip[1] >> 4 & experienced) == experienced);
}

}  // namespace

ReliableService::ReliableService(const Surroundings& surroundings, const ReliableSettings& settings)
    : surroundings_(surroundings),
      owners_(settings.owners_among(surroundings.workers)),
      sets_(surroundings.worker_count),
      table_(std::bit_ceil(2 * settings.most_pairs())),
      packets_(surroundings.worker_count),
      messages_(surroundings.worker_count),
      most_pairs_(settings.most_pairs()),
      is_taken_(table_.size()),
      next_qpn_(random_seed()) {  // so that a peer does not take a new connection for one from before a restart
    const unsigned ring_size = Spreading{.pollers = owners_}.ring_size();
    for (const std::size_t owner : owners_) {
        sets_[owner] = std::make_unique<ConnectionSet>(surroundings.port, settings, surroundings.pool);
        for (std::size_t worker = 0; worker < surroundings.worker_count; ++worker) {
            if (worker != owner) {
                packets_.connect(worker, owner, ring_size);
                messages_.connect(worker, owner, ring_size);
            }
        }
    }
    packets_.report_to(surroundings.reclaimer);
    messages_.report_to(surroundings.reclaimer);
}

std::uint64_t ReliableService::total(Counter ConnectionSet::Totals::* counter) const {
    std::uint64_t sum = 0;
    for (const std::size_t owner : owners_) {
        sum += (sets_[owner]->totals().*counter).get();
    }
    return sum;
}

std::optional<Drop> ReliableService::receive(Worker& worker, const Arrival& arrival, GidIndex entry,
                                             Burst<Completion>& completions) {
    rte_mbuf* const mbuf = arrival.mbuf;
    const Bth& bth = *header_at<Bth>(head_of(mbuf), arrival.bth_offset);
    SoftConnection* const connection = slot_of(bth.destination()).load(std::memory_order_acquire);
    if (connection == nullptr || connection->qpn != bth.destination()) [[unlikely]] {
        return Drop::unknown_qp;
    }
    if (connection->entry != entry) [[unlikely]] {
        return Drop::gid_not_accepted;
    }
    if (!connection->pkey.admits(bth.pkey())) [[unlikely]] {
        return Drop::bad_pkey;
    }
    // Within an InfiniBand subnet a packet may have no GIDs.
    const bool names_source = arrival.bth_offset != sizeof(Lrh);
    if (arrival.source_lid != connection->peer_lid || (names_source && arrival.source != connection->peer_gid))
        [[unlikely]] {
        return Drop::wrong_peer;
    }
    ConnectionSet::Packet packet{mbuf, connection, has_met_congestion(arrival)};
    pull(mbuf, arrival.bth_offset);
    truncate(mbuf, mbuf->pkt_len - icrc_size);
    if (connection->owner != worker.index()) {
        const bool is_taken = packets_.push(worker.index(), connection->owner, std::span{&packet, 1}).empty();
        return is_taken ? std::nullopt : std::optional{Drop::handover_full};
    }
    sets_[worker.index()]->begin(worker);
    sets_[worker.index()]->receive(worker, packet, completions);
    return std::nullopt;
}

void ReliableService::post(Worker& worker, std::span<SendRequest> requests) {
    while (!requests.empty()) {
        const std::size_t owner = connection_of(requests.front()).owner;
        const auto is_for_another = [&](const SendRequest& request) { return connection_of(request).owner != owner; };
        const std::span run{requests.begin(), std::ranges::find_if(requests, is_for_another)};
        if (owner == worker.index()) {
            for (const SendRequest& request : run) {
                sets_[owner]->post(worker, request);
            }
        } else {
            for (const SendRequest& refused : messages_.push(worker.index(), owner, run)) {
                worker.drop(refused.mbuf, Drop::handover_full);
            }
        }
        requests = requests.subspan(run.size());
    }
}

void ReliableService::collect(Worker& worker, Burst<Completion>& completions) {
    ConnectionSet* const set = sets_[worker.index()].get();
    const auto receive_all = [&](std::span<ConnectionSet::Packet> packets) {
        set->begin(worker);
        for (const ConnectionSet::Packet& packet : packets) {
            set->receive(worker, packet, completions);
        }
    };
    worker.note_handed(packets_.drain(worker.index(), receive_all, burst_size));
    worker.note_handed(
        messages_.drain(worker.index(), [&](std::span<SendRequest> requests) { post(worker, requests); }));
}

void ReliableService::send(Worker& worker) {
    ConnectionSet* const set = sets_[worker.index()].get();
    if (set == nullptr || set->is_idle()) {
        return;
    }
    Burst<rte_mbuf*> frames;
    set->begin(worker);
    set->send(worker, frames);
    if (!frames.empty()) {
        surroundings_.port.transmit(worker, frames);
    }
}

}  // namespace isthmus
