// The software transport's receive stage: GID match, ICRC, queue pair, keys.
#include "dataplane/capture/taps.hpp"
#include "dataplane/fabric/packet_icrc.hpp"
#include "dataplane/fabric/soft_transport.hpp"
#include "dataplane/reliable/reliable_service.hpp"
#include "dataplane/worker/worker.hpp"

namespace isthmus {
namespace {

using Receiver = TransportState::Receiver;

constexpr std::size_t immediate_size = 4;

struct Datagram {
    Bth bth;
    Deth deth;
};

/// The checks and the delivery of one burst.
class Intake {
public:
    Intake(Worker& worker, const TransportState& state, const GroupAttachments& attachments, ReliableService& reliable,
           LinkLayer link_layer, Burst<Completion>& completions)
        : worker_(worker),
          state_(state),
          attachments_(attachments),
          reliable_(reliable),
          link_layer_(link_layer),
          completions_(completions) {}

    const std::optional<Precedent>& precedent() const { return precedent_; }

    /// Returns why the packet goes nowhere.
    std::optional<Drop> take(const Arrival& arrival, std::size_t behind) {
        behind_ = behind;
        if (arrival.destination.gid.is_multicast()) [[unlikely]] {
            return take_multicast(arrival);
        }
        const GidTable::Row* const gid = state_.gids.match(arrival.destination);
        if (gid == nullptr) [[unlikely]] {
            return Drop::no_gid_entry;
        }
        if (const auto* bth = header_at<Bth>(head_of(arrival.mbuf), arrival.bth_offset);
            bth != nullptr && rc::is_reliable(bth->opcode)) {
            const auto fault = check_whole(arrival, bth);
            return fault ? fault : reliable_.receive(worker_, arrival, gid->index, completions_);
        }
        const Datagram* datagram = nullptr;
        if (const auto fault = unwrap(arrival, datagram)) [[unlikely]] {
            return fault;
        }
        const Qpn qpn = datagram->bth.destination();
        const Receiver* const receiver = state_.receiver(qpn);
        if (receiver == nullptr) [[unlikely]] {
            if (qpn == multicast_qpn && link_layer_ == LinkLayer::ethernet) {
                return take_peer_copy(arrival, *datagram, *gid);
            }
            return qpn == subnet_management_qpn ? Drop::management_unsupported : Drop::unknown_qp;
        }
        if (const auto refusal = check(arrival, *datagram, *receiver, *gid)) [[unlikely]] {
            return refusal;
        }
        if (qpn == general_services_qpn && !is_carried(arrival.mbuf)) [[unlikely]] {
            return Drop::management_unsupported;
        }
        complete(arrival.mbuf, arrival, *datagram, *receiver, gid->index, false);
        if (qpn == general_services_qpn) {
            push_origin(arrival, *datagram, gid->index);
        } else if (datagram->bth.opcode == Opcode::ud_send_only) {
            precedent_ = {gid, receiver, datagram->bth.pkey()};
        }
        return std::nullopt;
    }

private:
    /// A packet for several queue pairs: the last that takes it gets the original, and the others clones.
    struct Copies {
        const Arrival& arrival;
        const Datagram& datagram;
        Drop refusal;
        const Receiver* taker = nullptr;
        GidIndex entry;
    };

    static std::optional<Drop> check_whole(const Arrival& arrival, const Bth* bth) {
        if (bth == nullptr || arrival.mbuf->pkt_len < arrival.bth_offset + sizeof(Bth) + icrc_size) [[unlikely]] {
            return Drop::transport_truncated;
        }
        if (!icrc_of(arrival.type, arrival.mbuf).verifies()) [[unlikely]] {
            return Drop::bad_icrc;
        }
        return bth->version() == 0 ? std::nullopt : std::optional{Drop::transport_malformed};
    }

    /// Checks what concerns the packet alone, and leaves only its payload in the mbuf.
    static std::optional<Drop> unwrap(const Arrival& arrival, const Datagram*& datagram) {
        rte_mbuf* const mbuf = arrival.mbuf;
        const auto* bth = header_at<Bth>(head_of(mbuf), arrival.bth_offset);
        if (const auto fault = check_whole(arrival, bth)) [[unlikely]] {
            return fault;
        }
        std::size_t headers = arrival.bth_offset + sizeof(Datagram);
        if (bth->opcode != Opcode::ud_send_only) [[unlikely]] {
            if (bth->opcode != Opcode::ud_send_only_with_immediate) {
                return Drop::unsupported_opcode;
            }
            headers += immediate_size;
        }
        const std::size_t overhead = headers + bth->pad_count() + icrc_size;
        if (mbuf->data_len < headers || mbuf->pkt_len < overhead) [[unlikely]] {
            return Drop::transport_truncated;
        }
        datagram = reinterpret_cast<const Datagram*>(bth);
        const std::size_t payload_size = mbuf->pkt_len - overhead;
        pull(mbuf, headers);
        truncate(mbuf, payload_size);
        return std::nullopt;
    }

    std::optional<Drop> check(const Arrival& arrival, const Datagram& datagram, const Receiver& receiver,
                              const GidTable::Row& gid) const {
        if (!receiver.accepts[gid.index.slot()]) [[unlikely]] {
            return Drop::gid_not_accepted;
        }
        if (!receiver.pkey.admits(datagram.bth.pkey()) &&
            (receiver.qpn != general_services_qpn || !state_.admits_anywhere(datagram.bth.pkey()))) [[unlikely]] {
            return Drop::bad_pkey;
        }
        if (receiver.qkey != datagram.deth.qkey()) [[unlikely]] {
            return Drop::bad_qkey;
        }
        if (arrival.mbuf->pkt_len > receiver.mtu) [[unlikely]] {
            return Drop::payload_too_long;
        }
        if (!gid.entry.reaches(arrival.source)) [[unlikely]] {
            return Drop::source_unreachable;
        }
        return std::nullopt;
    }

    /// In the place of the headers, which are longer.
    [[gnu::cold]] void push_origin(const Arrival& arrival, const Datagram& datagram, GidIndex entry) const {
        if (const capture::Taps* const taps = worker_.taps()) {
            taps->set_frame_aside(arrival.mbuf);
        }
        MadOrigin origin{entry, arrival.source, arrival.source_lid, datagram.bth.pkey()};
        if (arrival.type == NetworkType::infiniband) {
            const auto& lrh = *reinterpret_cast<const Lrh*>(bytes_of(datagram).data() - arrival.bth_offset);
            origin.service_level = lrh.service_level();
            origin.has_grh = lrh.next() == Lrh::Next::grh;
        }
        static_assert(sizeof origin <= sizeof(Lrh) + sizeof(Datagram));
        store(push(arrival.mbuf, sizeof origin), origin);
    }

    bool is_carried(const rte_mbuf* mbuf) const {
        const auto* mad = header_at<Mad>(head_of(mbuf));
        return carries(link_layer_, mad != nullptr ? mad->management_class : ManagementClass{});
    }

    void complete(rte_mbuf* mbuf, const Arrival& arrival, const Datagram& datagram, const Receiver& receiver,
                  GidIndex entry, bool multicast) {
        completions_.emplace(mbuf, receiver.context, entry, datagram.deth.source(), arrival.type, multicast,
                             arrival.source_lid);
    }

    [[gnu::cold]] std::optional<Drop> take_multicast(const Arrival& arrival) {
        const std::span candidates = attachments_.members_of(arrival.destination.gid);
        if (std::ranges::count(candidates, arrival.destination, &GroupAttachments::Member::group) == 0) {
            return Drop::group_not_attached;
        }
        const Datagram* datagram = nullptr;
        if (const auto fault = unwrap(arrival, datagram)) {
            return fault;
        }
        if (datagram->bth.destination() != multicast_qpn) {
            return Drop::unknown_qp;
        }
        Copies copies{arrival, *datagram, Drop::group_not_attached};
        for (const GroupAttachments::Member& member : candidates) {
            const Receiver* const receiver = state_.receiver(member.qpn);
            const GidEntry* const entry = state_.gids.find(member.entry);
            if (member.group == arrival.destination && receiver != nullptr && entry != nullptr) {
                offer(copies, *receiver, {member.entry, *entry});
            }
        }
        return finish(copies);
    }

    /// Multicast that a node with a `peers` list sent to our own address.
    [[gnu::cold]] std::optional<Drop> take_peer_copy(const Arrival& arrival, const Datagram& datagram,
                                                     const GidTable::Row& gid) {
        Copies copies{arrival, datagram, Drop::gid_not_accepted};
        for (const Receiver& receiver : state_.receivers) {
            if (receiver.qpn != general_services_qpn && receiver.accepts[gid.index.slot()]) {
                offer(copies, receiver, gid);
            }
        }
        return finish(copies);
    }

    void offer(Copies& copies, const Receiver& receiver, const GidTable::Row& gid) {
        if (&receiver == copies.taker) {
            return;  // attached more than once
        }
        if (is_own(copies, receiver)) {
            copies.refusal = Drop::own_multicast;
        } else if (const auto refusal = check(copies.arrival, copies.datagram, receiver, gid)) {
            copies.refusal = *refusal;
        } else {
            if (copies.taker != nullptr) {
                complete_clone(copies);
            }
            copies.taker = &receiver;
            copies.entry = gid.index;
        }
    }

    /// Whether it came from this very queue pair, through any of its entries in this VLAN and version.
    bool is_own(const Copies& copies, const Receiver& receiver) const {
        if (copies.datagram.deth.source() != receiver.qpn) {
            return false;
        }
        return std::ranges::any_of(attachments_.members_of(copies.arrival.destination.gid), [&](const auto& member) {
            const GidEntry* const entry = state_.gids.find(member.entry);
            return member.qpn == receiver.qpn && member.group == copies.arrival.destination && entry != nullptr &&
                   entry->key.gid == copies.arrival.source;
        });
    }

    void complete(rte_mbuf* mbuf, const Copies& copies) {
        complete(mbuf, copies.arrival, copies.datagram, *copies.taker, copies.entry, true);
    }

    void complete_clone(const Copies& copies) {
        if (completions_.room() <= behind_ + 1) {
            worker_.count_drop(Drop::burst_full);  // each original keeps its place
            return;
        }
        rte_mbuf* const clone = rte_pktmbuf_clone(copies.arrival.mbuf, worker_.spare());
        if (clone == nullptr) {
            worker_.count_drop(Drop::no_buffer);
        } else {
            complete(clone, copies);
        }
    }

    std::optional<Drop> finish(const Copies& copies) {
        if (copies.taker == nullptr) {
            return copies.refusal;
        }
        complete(copies.arrival.mbuf, copies);
        return std::nullopt;
    }

    Worker& worker_;
    const TransportState& state_;
    const GroupAttachments& attachments_;
    ReliableService& reliable_;
    LinkLayer link_layer_;
    Burst<Completion>& completions_;
    std::optional<Precedent> precedent_;
    std::size_t behind_ = 0;  // how many packets of the burst follow the one in take()
};

}  // namespace

void SoftTransport::poll(Worker& worker, Burst<Completion>& completions) {
    const bool has_connections = reliable_->is_in_use();
    if (has_connections) {
        reliable_->collect(worker, completions);
    }
    poll_frames(worker, completions);
    if (has_connections) {
        reliable_->send(worker);
    }
}

std::optional<Precedent> SoftTransport::receive(Worker& worker, const TransportState& state,
                                                std::span<const Arrival> arrivals, std::size_t behind,
                                                Burst<Completion>& completions) const {
    Intake intake{worker, state, attachments_, *reliable_, link_layer(), completions};
    behind += arrivals.size();
    for (const Arrival& arrival : arrivals) {
        if (const auto fault = intake.take(arrival, --behind)) {
            worker.drop(arrival.mbuf, *fault);
        }
    }
    return intake.precedent();
}

}  // namespace isthmus
