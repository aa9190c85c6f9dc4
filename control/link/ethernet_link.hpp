#pragma once

#include "control/link/group_reporter.hpp"
#include "dataplane/ethernet/ethernet_port.hpp"

namespace isthmus {

class EthernetLink : public Link {
public:
    struct Settings {
        EthernetPort::Binding binding;
        std::uint16_t mtu = 0;
        GroupReporter::SourceFor report_source;
    };

    EthernetLink(const Services& services, EthernetPort& port, Settings settings);

    LinkType type() const override { return LinkType::ethernet; }
    bool is_up() const override { return up_; }
    /// Packets go to the device even while it says that its link is down: some drivers are wrong about that.
    std::uint16_t mtu() const override { return settings_.mtu; }
    std::vector<Station> stations() const override { return {{settings_.binding.mac}}; }
    bool reaches(const Station& /*station*/) const override { return true; }

    void send_to(const Station& station, EtherType type, Bytes packet) override;
    void send_to_group(GidIndex entry, const IpAddress& group, EtherType type, Bytes packet) override;

    /// Further MACs to receive on, such as a virtual router's.
    void set_aliases(const std::vector<MacAddress>& macs) { port_.set_aliases(settings_.binding, macs); }
    /// From such a MAC, so that switches learn where it is.
    void send_from(const MacAddress& alias, const IpAddress& group, Bytes packet);

    void install(const IpAddress& neighbor, const Station& station) override;
    void withdraw(const IpAddress& neighbor) override;

    void subscribe(const IpAddress& group) override;
    void unsubscribe(const IpAddress& group) override;
    std::vector<GroupStatus> groups() const override;
    std::vector<GroupOutlet> group_outlets() const override;
    void on_group_query(Family family, const GroupQuery& query) override;

    void on_port_event(PortEvent event) override;
    void close() override;

private:
    std::unique_ptr<Endpoint> endpoint_for(const Station& station);

    EthernetPort& port_;
    Settings settings_;
    bool up_ = false;
    GroupReporter reporter_;
};

}  // namespace isthmus
