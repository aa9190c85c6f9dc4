// One gateway between a LAN and a fabric, for tests of limits that take a long time or large numbers to reach. The
// tests write the figures out, as they stand in the docs.
#pragma once

#include <gtest/gtest.h>

#include "lib/cm/messages.hpp"
#include "tests/virtual/frames.hpp"
#include "tests/virtual/machine.hpp"
#include "tests/virtual/subnet_manager.hpp"

namespace isthmus::simulation {

inline IpAddress ip(std::string_view text) {
    return IpAddress::parse(text).value();
}

/// The IPv4 address so many after `first`.
inline IpAddress ip(std::string_view first, unsigned number) {
    return IpAddress::from_ipv4(ip(first).ipv4().value() + number);
}

Buffer udp_packet(const IpAddress& source, const IpAddress& destination, std::size_t size = 64);

class Site {
public:
    enum Device : std::uint8_t { lan, fabric };

    static constexpr MacAddress lan_mac{{2, 0, 0, 0, 0, 1}};
    static constexpr MacAddress host_mac{{2, 0, 0, 0, 0, 2}};
    static constexpr Qpn qpn{0x48};
    /// Slow enough for the rate classes of ARP, misses, reports and MADs.
    static constexpr Duration frame_gap = 200us;

    /// With eth0 as 198.18.0.1/24 and its host .2, and ib0 as 198.19.0.1/16. `more` continues the keys of ib0.
    static std::string on_infiniband(std::string_view more = "");

    /// Waits until the interfaces are up.
    explicit Site(const std::string& configuration, std::size_t interface_ids = 512);

    /// The workers take it at once, and the gap passes afterwards.
    void receive(Device device, Buffer frame, Duration gap = frame_gap);
    /// From a port of the subnet. `transport` runs from the BTH through the pad.
    void receive_from(SubnetManager::PortId port, Bytes transport);
    void receive_on_lan(Bytes packet, Duration gap = frame_gap);
    /// From the host on eth0.
    void send_udp(const IpAddress& destination);
    /// Ends with a round of the workers, in which they look at their timers.
    void run_until(Instant end);
    /// The subnet administrator gives the answers that it has withheld, and withholds no more.
    void release_answers();

    const Link& link(std::string_view name) const;
    std::uint64_t dropped(Drop reason) const { return machine.dropped(reason); }

    Timeline time{1};
    SubnetManager manager{600};  // the gateway is port 0
    Alarm status_timer{[this] { repeat_status(); }};
    /// While there are any, answers of the subnet administrator wait here.
    std::optional<std::vector<Mad>> withheld;
    /// By device, without MADs.
    std::array<std::vector<Buffer>, 2> sent;
    std::vector<cm::Message> cm_messages;
    Machine machine;

private:
    Machine::Settings settings_for(const std::string& configuration, std::size_t interface_ids);
    void on_send(std::size_t device, Buffer frame);
    void repeat_status();
};

}  // namespace isthmus::simulation
