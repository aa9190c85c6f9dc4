#pragma once

#include "control/ipoib/subnet_administrator.hpp"
#include "control/log.hpp"
#include "control/services.hpp"
#include "dataplane/ipoib/ipoib_port.hpp"
#include "lib/base/lifetime.hpp"

namespace isthmus {

/// An IPoIB interface's hold on its fabric, which its paths and its groups share.
struct Attachment {
    Services services;
    std::string name;
    InterfaceId interface{};
    IpoibPort& port;
    std::unique_ptr<QueuePair> queue_pair;
    std::shared_ptr<SubnetAdministrator> administrator;
    Pkey pkey;
    std::uint16_t mtu = 0;  // of IP packets in datagrams; zero while nothing can be sent
    Lifetime lifetime;

    bool is_managed() const { return port.fabric().link_layer() == LinkLayer::infiniband; }

    /// Null if the link is down, or the port refuses the address.
    std::unique_ptr<Endpoint> make_endpoint(const AddressVector& to, Qpn qpn, std::uint16_t ib_mtu) const {
        if (mtu == 0) {
            return nullptr;
        }
        auto handle = queue_pair->create_address_handle(to, qpn);
        if (!handle) {
            log::debug("{}: {}", name, handle.error().message);
            return nullptr;
        }
        return port.make_endpoint(interface, std::move(*handle),
                                  std::min<std::uint16_t>(mtu, ib_mtu - sizeof(IpoibHeader)));
    }
};

}  // namespace isthmus
