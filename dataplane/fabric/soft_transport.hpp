// InfiniBand's transport in software. A subclass supplies the framing and moves the frames. Datagrams need no state for
// each packet, so every worker sends and receives them on every queue pair. Connections are in dataplane/reliable.
#pragma once

#include "dataplane/fabric/fabric_port.hpp"
#include "dataplane/fabric/group_attachments.hpp"
#include "dataplane/fabric/reliable_settings.hpp"
#include "dataplane/fabric/transport_state.hpp"
#include "dataplane/tables/reclaimer.hpp"
#include "lib/ib/header_template.hpp"
#include "lib/ib/network_header.hpp"

namespace isthmus {

class Channel;
class Device;
class ReliableService;

/// A packet whose framing has been read. Its mbuf begins where its ICRC does, and ends with that.
struct Arrival : NetworkHeader {
    rte_mbuf* mbuf = nullptr;
};

class SoftTransport : public FabricPort {
public:
    ~SoftTransport() override;

    void poll(Worker& worker, Burst<Completion>& completions) final;
    void post_send(Worker& worker, std::span<SendRequest> requests) final;

    const GidTable& gids() const final { return state_.get()->gids; }
    Result<std::unique_ptr<QueuePair>> create_queue_pair(std::uint32_t context, std::optional<Qpn> qpn) final;
    Result<> check_connectable() const final { return {}; }
    Result<std::unique_ptr<ReliablePair>> create_reliable_pair(const ReliablePair::Settings& settings) final;
    std::optional<ConnectionNews> poll_connection_news() final;
    Result<> send_mad(const AddressVector& to, const Mad& mad, Pkey pkey) final;

    const ReliableService& reliable() const { return *reliable_; }

    Result<GidIndex> add_gid(const GidEntry& entry);
    /// Queue pairs stop accepting the entry, its attachments end, and sends through it are dropped.
    void remove_gid(GidIndex index);

    /// For a connection's packets.
    struct Route {
        HeaderTemplate headers;
        Pkey pkey;  // the port's own for the partition
    };
    Result<Route> route_to(AddressVector to, Pkey pkey, Qpn qpn) const;
    /// Whether a connection may have this number.
    bool is_free(Qpn qpn) const;
    /// Worker.
    virtual void transmit(Worker& worker, std::span<rte_mbuf*> frames) = 0;

protected:
    SoftTransport(const Device& device, Reclaimer& reclaimer, Channel& channel, const ReliableSettings& reliable);

    /// Worker: reads the framing of a burst, and passes that to receive().
    virtual void poll_frames(Worker& worker, Burst<Completion>& completions) = 0;

    const TransportState& state() const { return *state_.get(); }
    /// Worker: checks each packet, and completes it on the queue pairs that it is for. It leaves room for `behind`
    /// more. Returns the last precedent, if there was one.
    std::optional<Precedent> receive(Worker& worker, const TransportState& state, std::span<const Arrival> arrivals,
                                     std::size_t behind, Burst<Completion>& completions) const;

    /// For a port whose address, and whose P_Key for management, are given to it.
    void readdress(GidIndex index, const GidKey& key, Pkey management_key);

    /// What the group's packets are matched on, for a member with this entry.
    virtual GidKey group_key(const GidKey& member, const AddressVector& group) const = 0;
    virtual HeaderTemplate frame(const GidKey& source, const AddressVector& to, const DatagramRoute& route) const = 0;

private:
    class SoftQueuePair;

    struct alignas(64) SoftAddressHandle final : AddressHandle, InTableMemory {
        SoftAddressHandle(GidIndex through, const HeaderTemplate& with) : entry(through), headers(with) {}

        GidIndex entry;
        HeaderTemplate headers;
    };

    /// Receivers do not check the sequence of datagrams, so workers need not share one.
    struct alignas(64) Sequence {
        Psn next;
    };

    /// Frames in place the leading datagrams that go through `entry` and have room for it. Returns their number.
    static std::size_t frame_alike(std::span<const SendRequest> requests, GidIndex entry, Psn& next_psn);

    void change(const std::function<void(TransportState&)>& edit);
    /// The entry, if the queue pair may use it.
    Result<GidEntry> entry_for(Qpn qpn, GidIndex index) const;
    Result<std::unique_ptr<AddressHandle>> create_address_handle(Qpn from, const AddressVector& to, Qpn qpn,
                                                                 std::optional<Pkey> pkey = std::nullopt) const;

    Reclaimer& reclaimer_;
    Channel& channel_;
    Published<TransportState> state_;
    GroupAttachments attachments_;
    std::vector<Sequence> sequences_;  // by worker
    std::unique_ptr<ReliableService> reliable_;
};

}  // namespace isthmus
