#include "dataplane/fabric/ib_lab_port.hpp"

#include "dataplane/clock.hpp"
#include "dataplane/ethernet/frame.hpp"
#include "dataplane/ethernet/queues.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/ib/lab_status.hpp"
#include "lib/ib/native_framing.hpp"
#include "lib/ib/vcrc.hpp"
#include "lib/roce/mtu.hpp"
#include "lib/sa/diagnosis.hpp"

namespace isthmus {
namespace {

// The switch repeats its status ten times a second.
constexpr Duration longest_silence = std::chrono::seconds{5};

Vcrc vcrc_from(const rte_mbuf* mbuf, std::size_t offset) {
    Vcrc vcrc;
    for (; mbuf != nullptr; mbuf = mbuf->next) {
        vcrc.add(head_of(mbuf).subspan(std::exchange(offset, 0)));
    }
    return vcrc;
}

/// Does what a link does, and leaves the packet from its LRH through its ICRC.
std::optional<Drop> unwrap(rte_mbuf* mbuf, const Gid& port_gid, Arrival& arrival) {
    arrival.mbuf = mbuf;
    if (const auto fault = read_native_header(head_of(mbuf), port_gid, arrival)) {
        return fault;
    }
    std::array<std::uint8_t, vcrc_size> space{};
    const void* const trailer = rte_pktmbuf_read(mbuf, arrival.packet_size, vcrc_size, space.data());
    if (trailer == nullptr || arrival.packet_size < arrival.bth_offset) {
        return Drop::transport_truncated;
    }
    const auto claimed = load<decltype(space)>(trailer);
    truncate(mbuf, arrival.packet_size);
    return vcrc_from(mbuf, 0).trailer() == claimed ? std::nullopt : std::optional{Drop::bad_vcrc};
}

}  // namespace

IbLabPort::IbLabPort(EthernetPort& wire, Reclaimer& reclaimer, Channel& channel, const ReliableSettings& reliable)
    : SoftTransport(wire.device(), reclaimer, channel, reliable),
      wire_(wire),
      entry_(add_gid(unassigned_native_entry()).value()),

      last_status_(clock_now()) {}

void IbLabPort::poll_frames(Worker& worker, Burst<Completion>& completions) {
    std::array<rte_mbuf*, burst_size> space;
    const std::span frames = wire_.queues().receive(worker, space);
    if (frames.empty()) {
        return;
    }
    const Gid& port_gid = gids().find(entry_)->key.gid;
    Burst<Arrival> arrivals;
    for (rte_mbuf* mbuf : frames) {
        const EthernetFrame frame = parse_frame(mbuf);
        pull(mbuf, frame.header_size);
        if (frame.type == EtherType::lab_status) {
            worker.punt(EventClass::port_news, event::LabStatusArrived{mbuf, this}, mbuf);
        } else if (frame.type != EtherType::lab_packet) {
            worker.drop(mbuf, frame ? Drop::unknown_ether_type : Drop::frame_truncated);
        } else if (const auto fault = unwrap(mbuf, port_gid, arrivals.add())) {
            arrivals.pop();
            worker.drop(mbuf, *fault);
        }
    }
    receive(worker, state(), arrivals, 0, completions);
}

void IbLabPort::transmit(Worker& worker, std::span<rte_mbuf*> frames) {
    std::size_t kept = 0;
    for (rte_mbuf* mbuf : frames) {
        const Vcrc vcrc = vcrc_from(mbuf, sizeof(EthernetHeader));
        if (rte_mbuf* const last = reserve_tailroom(mbuf, vcrc_size, worker.spare())) {
            store(put(mbuf, last, vcrc_size), vcrc.trailer());
            frames[kept++] = mbuf;
        } else {
            worker.drop(mbuf, Drop::no_buffer);
        }
    }
    wire_.queues().transmit(worker, frames.first(kept));
}

HeaderTemplate IbLabPort::frame(const GidKey& source, const AddressVector& to, const DatagramRoute& route) const {
    return HeaderTemplate::for_lab(wire_.device().mac(), source.gid, events_.port().lid, to, route);
}

GidKey IbLabPort::group_key(const GidKey& /*member*/, const AddressVector& group) const {
    return native_key(group.gid, group.lid);
}

Result<> IbLabPort::check_active() const {
    return sa::check_active(events_.port());
}

std::optional<PortEvent> IbLabPort::poll_event() {
    if (clock_now() - last_status_ > longest_silence) {
        events_.take_down();
    }
    return events_.take();
}

bool IbLabPort::on_status(Bytes payload) {
    auto status = parse_lab_status(payload);
    if (!status) {
        return false;
    }
    last_status_ = clock_now();
    PortInfo& is = status->port;
    const PortInfo& was = events_.port();
    is.mtu = std::min(is.mtu, ib_mtu_within(wire_.device().settings().mtu));
    if (is.state == PortState::active &&
        (!events_.is_active() || is.gid != was.gid || is.lid != was.lid || is.pkeys != was.pkeys)) {
        readdress(entry_, native_key(is.gid, is.lid), is.find_pkey(default_pkey).value_or(Pkey{}));
    }
    events_.update(is, std::exchange(reregistrations_, status->reregistrations) != status->reregistrations);
    return true;
}

}  // namespace isthmus
