// An IPoIB link in datagram mode (RFC 4391), on any fabric. Its Q_Key and MTU come from joining the broadcast group.
#pragma once

#include <list>

#include "control/ipoib/groups.hpp"

namespace isthmus {

class IpoibLink final : public Link {
public:
    struct Settings {
        std::vector<GidIndex> entries;
        std::uint16_t mtu_limit = 0;
        std::vector<IpoibAddress> peers;
    };

    IpoibLink(Attachment attachment, Settings settings);

    LinkType type() const override { return LinkType::ipoib; }
    bool is_up() const override { return port_active_ && mtu() != 0; }
    std::uint16_t mtu() const override { return attachment_.mtu; }
    std::vector<Station> stations() const override;
    bool reaches(const Station& station) const override;

    void send_to(const Station& station, EtherType type, Bytes packet) override {
        paths_.send_to(station, type, packet);
    }
    void send_to_group(GidIndex entry, const IpAddress& group, EtherType type, Bytes packet) override;

    void install(const IpAddress& neighbor, const Station& station) override { paths_.install(neighbor, station); }
    void withdraw(const IpAddress& neighbor) override { paths_.withdraw(neighbor); }

    void subscribe(const IpAddress& group) override;
    void unsubscribe(const IpAddress& group) override;
    std::vector<GroupStatus> groups() const override;
    void on_group_miss(const Destination& group) override;

    void on_port_event(PortEvent event) override;

    PathHolder& paths() { return paths_; }
    Qpn qpn() const { return attachment_.queue_pair->qpn(); }
    /// Absent until the broadcast group is joined.
    const std::optional<QueuePair::Attributes>& attributes() const { return attributes_; }

private:
    void on_broadcast(const GroupRecord& record);

    Attachment attachment_;
    Settings settings_;
    Paths paths_;
    std::list<Groups> groups_;  // for each entry
    std::vector<Gid> subscriptions_;
    std::optional<QueuePair::Attributes> attributes_;
    bool port_active_ = false;
};

}  // namespace isthmus
