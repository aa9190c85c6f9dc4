// One fabric port's connection manager: joins the protocol's machine to the port, its queue pairs and their users.
#pragma once

#include "control/connection/connection.hpp"
#include "control/connection/ways.hpp"
#include "control/event_loop.hpp"
#include "lib/cm/machine.hpp"

namespace isthmus {

class ConnectionManager final : public Connector {
public:
    struct Settings {
        std::string name;
        Guid guid;
        std::optional<Psn> first_psn;
        Ways::Underlays underlays;
        Ways::KnowsMac knows_mac;
        std::function<std::uint16_t()> mtu;
        std::function<bool(GidIndex)> has_entry;  // an adapter's entries come and go
        std::function<void(Drop)> count_drop;
    };

    /// Connections that their transport has ended.
    struct Failures {
        std::uint64_t retries_exceeded = 0;
        std::uint64_t rnr_retries_exceeded = 0;
        std::uint64_t other = 0;
    };

    ConnectionManager(EventLoop& loop, FabricPort& port, Settings settings);

    Result<> check_usable() const override;
    Result<std::unique_ptr<Listener>> listen(std::uint64_t service,
                                             std::function<void(ConnectionRequest&)> on_request) override;
    Result<std::unique_ptr<Connection>> connect(std::uint64_t service, const PathRecord& path,
                                                const Connection::Terms& terms,
                                                Connection::Observer& observer) override;
    void find_path(GidIndex entry, const Gid& to, std::function<void(const Result<PathRecord>&)> answer) override;

    /// Returns why the MAD was of no use, if that is known at once.
    std::optional<Drop> on_mad(const ReceivedMad& received);
    void on_news(const ConnectionNews& news);
    void on_work_done(Qpn qpn, const WorkResult& result, Bytes payload);
    void on_port_event(PortEvent event);
    /// Disconnects everything, for good.
    void close();
    bool is_closed() const { return !machine_.is_disconnecting(); }
    const Failures& failures() const { return failures_; }

private:
    class Managed;
    class Incoming;
    class Listening;

    /// A message, for as long as it is being handled.
    struct Arrival {
        const MadOrigin& origin;
        const cm::Message& message;
        const AddressVector* back = nullptr;  // found ahead for a REQ

        cm::Source source() const { return {cm::Peer::at(origin.entry, origin.lid, origin.gid), origin.pkey}; }
    };

    void receive(const Arrival& arrival);
    void apply(const cm::Machine::Actions& actions, const Arrival* arrival = nullptr);
    void send(const AddressVector& to, const Mad& mad, Pkey pkey);
    void answer(const Arrival& arrival, const Mad& mad);
    void on_request(const Arrival& arrival);
    void refuse(const Arrival& arrival, cm::Reason reason);
    void on_reply(cm::Id id, const cm::Reply& reply);
    void on_established(cm::Id id);
    void on_closed(cm::Id id, const Result<>& how);
    void cut_off(const std::function<bool(const AddressVector&, Pkey)>& is_concerned, const Error& cause);
    void abort_if(const std::function<bool(const Managed&)>& is_concerned, const Error& cause);
    void on_address_change();

    Result<std::unique_ptr<Managed>> prepare(const PathRecord& path, const Connection::Terms& terms,
                                             std::size_t private_size, Connection::Observer& observer);
    void adopt(Managed& connection, const cm::Machine::Opened& opened);
    void release(Managed& connection);
    Managed* find(cm::Id id) const;
    Managed* find(Qpn qpn) const;

    EventLoop& loop_;
    FabricPort& port_;
    Settings settings_;
    Ways ways_;
    cm::Machine machine_;
    std::mt19937_64 random_;
    std::map<std::uint64_t, std::function<void(ConnectionRequest&)>> listeners_;
    // Those whose observers have not yet heard of their end.
    std::map<cm::Id, Managed*> by_id_;
    std::map<Qpn, Managed*> by_qpn_;
    bool is_closing_ = false;
    std::map<GidIndex, GidKey> keys_;  // of the entries, when connections were last made through them
    std::optional<Instant> timer_due_;
    Failures failures_;
    Trigger timer_;
};

}  // namespace isthmus
