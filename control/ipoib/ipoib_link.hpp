// An IPoIB link (RFC 4391), on any fabric. Its Q_Key and its datagrams' MTU come from joining the broadcast group.
#pragma once

#include <list>
#include <set>

#include "control/ipoib/groups.hpp"

namespace isthmus {

class IpoibLink final : public Link, public Groups::BroadcastWatcher {
public:
    struct Settings {
        std::vector<GidIndex> entries;
        std::uint16_t mtu_limit = 0;
        Duration send_only_time{};
        bool has_own_qkey = false;
        std::vector<IpoibAddress> peers;
        Connector* connector = nullptr;  // null in datagram mode
        std::size_t connection_limit = 0;
        Duration connection_idle_time{};
    };

    IpoibLink(Attachment attachment, Settings settings);

    LinkType type() const override { return LinkType::ipoib; }
    bool is_up() const override { return port_active_ && mtu() != 0; }
    std::string problem() const override;
    std::uint16_t mtu() const override;
    std::uint16_t safe_mtu() const override;
    std::vector<Station> stations() const override;
    bool reaches(const Station& station) const override;

    void send_to(const Station& station, EtherType type, Bytes packet) override {
        paths_.send_to(station, type, packet);
    }
    void send_to_group(GidIndex entry, const IpAddress& group, EtherType type, Bytes packet) override;

    void install(const IpAddress& neighbor, const Station& station) override { paths_.install(neighbor, station); }
    void withdraw(const IpAddress& neighbor) override { paths_.withdraw(neighbor); }
    bool was_used(const IpAddress& neighbor) override { return paths_.was_used(neighbor); }
    void on_heard(const Station& station, Lid source) override { paths_.on_heard(station, source); }
    Lid lid_of(const Station& station) const override { return paths_.lid_of(station); }

    void subscribe(const IpAddress& group) override;
    void unsubscribe(const IpAddress& group) override;
    std::vector<GroupStatus> groups() const override;
    std::vector<GroupOutlet> group_outlets() const override;
    void on_group_miss(const Destination& group) override;

    void on_port_event(PortEvent event) override;
    void close() override;
    /// It depends on the other links of the port.
    void set_has_own_qkey(bool has_own_qkey);

    PathHolder& paths() { return paths_; }
    const PathRecord* path_of(const Station& station) const { return paths_.record_of(station); }
    const Connections& connections() const { return paths_.connections(); }
    Groups::Statistics group_statistics() const;
    std::uint16_t datagram_mtu() const { return attachment_.mtu; }
    Qpn qpn() const { return attachment_.queue_pair->qpn(); }
    SubnetAdministrator& administrator() const { return *attachment_.administrator; }
    /// The one in its packets. On InfiniBand the port's table decides whether that is a full member's.
    Pkey pkey() const { return key_.value_or(attachment_.pkey); }
    std::optional<Qkey> qkey() const { return parameters_ ? std::optional{parameters_->qkey} : std::nullopt; }

private:
    /// What the broadcast group lays down for the link.
    struct Parameters {
        Qkey qkey;
        std::uint16_t mtu = 0;

        bool operator==(const Parameters&) const = default;
    };

    void on_broadcast_joined(const GroupRecord& record) override;
    void on_broadcast_failed(const Error& cause) override;
    void on_broadcast_lost() override;

    /// True if it has changed.
    bool update_key();
    /// Brings the queue pair and every endpoint in line with the key, the parameters and the port's address.
    void reconfigure();
    void refresh();
    void report(const Error& cause);

    Attachment attachment_;
    Settings settings_;
    Paths paths_;
    std::list<Groups> groups_;                                                 // for each entry
    std::optional<std::multiset<Gid>> deferred_subscriptions_{std::in_place};  // until the first broadcast join
    std::optional<Pkey> key_;
    std::optional<Parameters> parameters_;
    bool port_active_ = false;
    std::string problem_ = "the broadcast group is not joined yet";
    std::string reported_;
    Trigger retry_timer_;
};

}  // namespace isthmus
