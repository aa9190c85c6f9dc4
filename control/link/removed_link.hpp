#pragma once

#include "control/link/link.hpp"

namespace isthmus {

/// What is left of a link when a reload has removed its interface: it is down for good.
class RemovedLink final : public Link {
public:
    RemovedLink(const Services& services, InterfaceId interface, LinkType type)
        : Link(services, interface), type_(type) {}

    LinkType type() const override { return type_; }
    bool is_up() const override { return false; }
    std::string problem() const override { return "a reload has removed the interface"; }
    std::uint16_t mtu() const override { return 0; }
    std::vector<Station> stations() const override { return {}; }
    bool reaches(const Station& /*station*/) const override { return false; }

    void send_to(const Station& /*station*/, EtherType /*type*/, Bytes /*packet*/) override {
        services().count_drop(Drop::interface_down);
    }
    void send_to_group(GidIndex /*entry*/, const IpAddress& /*group*/, EtherType type, Bytes packet) override {
        send_to({}, type, packet);
    }

    void install(const IpAddress& neighbor, const Station& /*station*/) override { withdraw(neighbor); }
    void withdraw(const IpAddress& neighbor) override { services().set_endpoint(interface(), neighbor, nullptr); }

    void subscribe(const IpAddress& /*group*/) override {}
    void unsubscribe(const IpAddress& /*group*/) override {}
    std::vector<GroupStatus> groups() const override { return {}; }

    void on_port_event(PortEvent /*event*/) override {}
    void close() override {}

private:
    LinkType type_;
};

}  // namespace isthmus
