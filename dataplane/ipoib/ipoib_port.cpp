#include "dataplane/ipoib/ipoib_port.hpp"

#include "dataplane/ip/spreader.hpp"
#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/net/flow.hpp"

namespace isthmus {
namespace {

struct IpoibEndpoint final : Endpoint {
    using Endpoint::Endpoint;

    std::unique_ptr<AddressHandle> handle;
};

}  // namespace

IpoibPort::IpoibPort(std::size_t index, FabricPort& fabric, std::size_t worker_count) : Port(index), fabric_(fabric) {
    if (const Spreading spreading = fabric.spreading(); spreading.workers.size() > 1) {
        spreader_ = std::make_unique<Spreader>(spreading, worker_count);
    }
}

IpoibPort::~IpoibPort() = default;

void IpoibPort::poll(Worker& worker) {
    if (spreader_) {
        spreader_->collect(worker);
    }
    Burst<Completion> completions;
    fabric_.poll(worker, completions);
    if (completions.empty()) {
        return;
    }
    Burst<Packet> packets;
    for (const Completion& completion : completions) {
        rte_mbuf* const mbuf = completion.mbuf;
        const auto* header = header_at<IpoibHeader>(head_of(mbuf));
        if (completion.context == Completion::management) [[unlikely]] {
            worker.punt(EventClass::management, event::MadArrived{mbuf, &fabric_}, mbuf);
        } else if (header == nullptr) [[unlikely]] {
            worker.drop(mbuf, Drop::ipoib_truncated);
        } else {
            pull(mbuf, sizeof *header);
            packets.emplace(mbuf, completion.entry, static_cast<InterfaceId>(completion.context),
                            EtherType{header->ether_type.value()},
                            completion.multicast ? Origin::link_group : Origin::link_unicast, false,
                            completion.source_lid);
        }
    }
    if (spreader_) {
        spreader_->spread(worker, packets);
    } else {
        ip_input(worker, packets);
    }
}

void IpoibPort::send(Worker& worker, std::span<Outbound> packets) {
    Burst<SendRequest> requests;
    for (Outbound& packet : packets) {
        const std::uint32_t flow = flow_hash(packet.type, head_of(packet.mbuf));
        if (!reserve_headroom(packet.mbuf, sizeof(IpoibHeader), worker.spare())) [[unlikely]] {
            worker.drop(packet.mbuf, Drop::no_buffer);
            continue;
        }
        store(push(packet.mbuf, sizeof(IpoibHeader)), IpoibHeader{.ether_type = to_wire(packet.type)});
        requests.emplace(packet.mbuf, static_cast<const IpoibEndpoint*>(packet.endpoint)->handle.get(), flow);
    }
    fabric_.post_send(worker, requests);
}

Result<std::unique_ptr<QueuePair>> IpoibPort::create_queue_pair(InterfaceId interface, std::optional<Qpn> qpn) {
    return fabric_.create_queue_pair(static_cast<std::uint32_t>(interface), qpn);
}

std::unique_ptr<Endpoint> IpoibPort::make_endpoint(InterfaceId interface, std::unique_ptr<AddressHandle> handle,
                                                   std::uint16_t mtu) {
    auto endpoint = std::make_unique<IpoibEndpoint>(*this, interface, mtu);
    endpoint->handle = std::move(handle);
    return endpoint;
}

}  // namespace isthmus
