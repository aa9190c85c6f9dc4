// Answers rping on one port.
#pragma once

#include <list>

#include "control/connection/connection.hpp"
#include "control/event_loop.hpp"
#include "lib/net/address.hpp"

namespace isthmus {

class RpingServer {
public:
    struct Settings {
        std::string port_name;
        std::uint16_t service_port = 0;
        std::function<IpAddress(GidIndex)> address_of;  // an entry of the port
        std::size_t most_sessions = 64;
        Duration idle_time = std::chrono::seconds{20};  // longer than Linux goes on repeating a packet
    };

    static Result<std::unique_ptr<RpingServer>> listen(EventLoop& loop, Connector& connector, Settings settings);
    RpingServer(const RpingServer&) = delete;
    RpingServer& operator=(const RpingServer&) = delete;
    ~RpingServer();

private:
    class Session;

    RpingServer(EventLoop& loop, Settings settings);
    Result<> admit(ConnectionRequest& request);
    void sweep();

    Settings settings_;
    std::list<Session> sessions_;
    Trigger sweep_timer_;
    std::unique_ptr<Connector::Listener> listener_;
};

}  // namespace isthmus
