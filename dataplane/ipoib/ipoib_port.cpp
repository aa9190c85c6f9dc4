#include "dataplane/ipoib/ipoib_port.hpp"

#include "dataplane/capture/taps.hpp"
#include "dataplane/ip/spreader.hpp"
#include "dataplane/ip/stages.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/net/flow.hpp"

namespace isthmus {
namespace {

struct alignas(64) IpoibEndpoint final : Endpoint {
    using Endpoint::Endpoint;

    std::unique_ptr<AddressHandle> handle;
};
static_assert(sizeof(IpoibEndpoint) == 64);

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
    Burst<Packet> space;
    auto packets = space.appender();
    for (const Completion& completion : completions) {
        rte_mbuf* const mbuf = completion.mbuf;
        const auto* header = header_at<IpoibHeader>(head_of(mbuf));
        if (completion.context == Completion::management) [[unlikely]] {
            worker.punt(EventClass::management, event::MadArrived{mbuf, &fabric_}, mbuf);
        } else if (header == nullptr) [[unlikely]] {
            worker.drop(mbuf, Drop::ipoib_truncated);
        } else {
            packets.emplace(mbuf, completion.entry, static_cast<InterfaceId>(completion.context),
                            EtherType{header->ether_type.value()},
                            completion.multicast ? Origin::link_group : Origin::link_unicast, false,
                            completion.source_lid);
            pull(mbuf, sizeof *header);
        }
    }
    const std::span arrived = packets.finish();
    if (const capture::Taps* const taps = worker.taps()) [[unlikely]] {
        taps->on_arriving(worker.index(), arrived);
    }
    if (spreader_) {
        spreader_->spread(worker, arrived);
    } else {
        ip_input(worker, arrived);
    }
}

void IpoibPort::send(Worker& worker, std::span<Outbound> packets) {
    if (const capture::Taps* const taps = worker.taps()) [[unlikely]] {
        taps->on_leaving(worker.index(), packets);
    }
    rte_mempool* const spare = worker.spare();
    Burst<SendRequest> space;
    auto requests = space.appender();
    for (auto [mbuf, endpoint, type] : packets) {
        const AddressHandle* const handle = static_cast<const IpoibEndpoint*>(endpoint)->handle.get();
        handle->prefetch();
        const std::uint32_t flow = flow_hash(type, head_of(mbuf));
        if (!reserve_headroom(mbuf, sizeof(IpoibHeader), spare)) [[unlikely]] {
            worker.drop(mbuf, Drop::no_buffer);
            continue;
        }
        store(push(mbuf, sizeof(IpoibHeader)), IpoibHeader{.ether_type = to_wire(type)});
        requests.emplace(mbuf, handle, flow);
    }
    fabric_.post_send(worker, requests.finish());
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
