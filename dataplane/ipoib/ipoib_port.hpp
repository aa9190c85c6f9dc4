#pragma once

#include "dataplane/fabric/fabric_port.hpp"

namespace isthmus {

class Spreader;

/// IPoIB (RFC 4391) on any fabric port. An endpoint's handle decides between a datagram and a connection (RFC 4755).
class IpoibPort final : public Port {
public:
    IpoibPort(std::size_t index, FabricPort& fabric, std::size_t worker_count);
    ~IpoibPort() override;

    void poll(Worker& worker) override;
    void send(Worker& worker, std::span<Outbound> packets) override;

    std::optional<PortEvent> poll_event() override { return fabric_.poll_event(); }
    Result<std::unique_ptr<QueuePair>> create_queue_pair(InterfaceId interface, std::optional<Qpn> qpn);
    std::unique_ptr<Endpoint> make_endpoint(InterfaceId interface, std::unique_ptr<AddressHandle> handle,
                                            std::uint16_t mtu);

    FabricPort& fabric() const { return fabric_; }

private:
    FabricPort& fabric_;
    std::unique_ptr<Spreader> spreader_;  // null if every worker receives for itself
};

}  // namespace isthmus
