// The gateway under test, with every type of software port and every role, and a subnet manager beside it.
#pragma once

#include "tests/fuzz/steps.hpp"
#include "tests/virtual/check.hpp"
#include "tests/virtual/machine.hpp"
#include "tests/virtual/subnet_manager.hpp"

namespace isthmus::fuzz {

using namespace simulation;

/// The numbers of the devices in site.yaml.
enum Device : std::uint8_t { lan, roce, ib };

/// Starting a gateway takes as long as a hundred inputs, so one serves many, and gathers state as it does.
class Site {
public:
    static constexpr MacAddress lan_mac{{2, 0, 0, 0, 0, 1}};
    static constexpr MacAddress host_mac{{2, 0, 0, 0, 0, 2}};
    static const std::string& configuration();

    /// Gives each step of the input to `take`, and lets its pause pass. False once the gateway has dropped anything as
    /// malformed.
    static bool play(Bytes input, const std::function<void(Site&, Step&)>& take);
    /// Ends the gateway, once it has shown that it still forwards and has given back every buffer.
    static void examine();

    Site();

    void receive(Device device, Buffer frame, Shape shape = Shape::plain);
    /// From the one peer on the InfiniBand port, or from 192.0.2.2. `transport` runs from the BTH through the pad.
    void receive_transport(Device device, Bytes transport, Shape shape);
    /// As on the management socket. The client is gone when the next one comes. Returns what is answered at once.
    std::string ask(Bytes request);
    /// From the host on eth0.
    void send_udp(std::string_view destination, std::size_t size);

    Timeline time{1};
    SubnetManager manager{2};
    /// While there are any, answers of the subnet administrator wait here.
    std::optional<std::deque<Mad>> withheld;
    /// The last that the gateway has sent of each kind, by device.
    std::array<Mad, 3> last_cm_message;
    std::array<Mad, 3> last_cm_offer;  // a REQ or a REP
    bool is_reconfigured = false;
    Machine machine;

private:
    struct Client;

    void on_send(std::size_t device, const Buffer& frame);
    void repeat_status();
    bool has_dropped(Drop reason) const;
    void check_forwarding();

    std::shared_ptr<Client> client_;
    Alarm status_timer_{[this] { repeat_status(); }};
    std::array<std::size_t, 3> probes_seen_{};  // by device
};

}  // namespace isthmus::fuzz
