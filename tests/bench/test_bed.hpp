// A data plane between two devices that cost next to nothing: one makes up frames in every queue, the other frees them.
#pragma once

#include <deque>
#include <random>

#include "dataplane/dataplane.hpp"
#include "dataplane/fabric/roce_port.hpp"
#include "dataplane/ipoib/ipoib_port.hpp"
#include "lib/net/ip_packet.hpp"

namespace isthmus::test {

enum class Job : std::uint8_t { route, encap, decap };

struct Scenario {
    Job job = Job::route;
    Family family = Family::ipv4;  // of the routed packets; the underlay is RoCEv2 over IPv4
    std::size_t neighbors = 250;
    std::size_t routes = 0;  // random /24s or /48s, through the neighbours in turn; without any, packets are for those
    std::size_t flows = 256;
    std::size_t workers = 1;
    std::size_t rules = 0;  // in the ingress interface's access list; each neighbour is allowed by one of the last
    std::size_t size = 64;  // of an IPv4 packet's Ethernet frame; IPv6 carries the same payload
};

class TestBed {
public:
    static constexpr InterfaceId ingress{0};
    static constexpr InterfaceId egress{1};

    explicit TestBed(const Scenario& scenario);
    ~TestBed();

    Dataplane& dataplane() { return dataplane_; }
    Port& input() { return scenario_.job == Job::decap ? static_cast<Port&>(ipoib_) : source_; }
    Port& output() { return scenario_.job == Job::encap ? static_cast<Port&>(ipoib_) : sink_; }
    FabricPort& fabric() { return roce_; }
    const Endpoint& endpoint(std::size_t index);

    /// A burst from the first queue, as the device gives it.
    void receive(std::span<rte_mbuf*, burst_size> frames);
    void silence() { is_silent_ = true; }

    /// Replaces a random neighbour, or adds or removes a route beside one that is in use. Workers may be running.
    void update();

    std::uint64_t sent() const;
    /// Of those received. The workers must have stopped.
    std::uint64_t lost() const;

private:
    struct Queue;
    /// What makes a flow's frame go elsewhere.
    struct Target {
        IpAddress address;
        Be16 ipv4_checksum;
    };

    EthernetPort open(MacAddress address);
    void take_over_devices();
    IpAddress neighbor(std::size_t index) const;
    void publish_neighbor(std::size_t index);
    void add_routes();
    std::shared_ptr<const Guard> make_guard();
    Buffer frame_to(const IpAddress& destination, std::size_t flow) const;

    const Scenario scenario_;
    std::mt19937_64 random_{1};
    std::pmr::deque<NextHopGroup> groups_{&table_memory()};
    Dataplane dataplane_;
    EthernetPort source_;
    EthernetPort sink_;
    RocePort roce_;
    IpoibPort ipoib_;
    GidIndex entry_;
    std::unique_ptr<QueuePair> queue_pair_;

    std::vector<Buffer> frames_;
    std::vector<Target> targets_;  // in random order
    std::vector<Queue> queues_;
    std::vector<void*> queue_list_;  // as DPDK wants it
    std::deque<Prefix> added_;
    std::size_t updates_ = 0;
    bool is_silent_ = false;
};

}  // namespace isthmus::test
