#pragma once

#include "control/event_loop.hpp"
#include "dataplane/tables/tables.hpp"
#include "dataplane/worker/channel.hpp"

namespace isthmus {

/// What every part of the control thread works with.
struct Services {
    EventLoop& loop;
    Tables& tables;
    Channel& channel;

    void count_drop(Drop reason) const { channel.drops().add(reason); }

    /// Publishes a neighbour's endpoint, or withdraws it if there is none, and answers the workers that missed it.
    void set_endpoint(InterfaceId interface, const IpAddress& address, std::unique_ptr<Endpoint> endpoint) const {
        const Destination destination = Destination::neighbor(interface, address);
        if (endpoint) {
            tables.endpoints.publish(destination, std::move(endpoint));
        } else {
            tables.endpoints.withdraw(destination);
        }
        channel.settle(destination);
    }
};

}  // namespace isthmus
