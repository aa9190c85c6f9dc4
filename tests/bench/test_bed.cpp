#include "tests/bench/test_bed.hpp"

#include <rte_ethdev.h>

#include <numeric>

#include "dataplane/access/guard.hpp"
#include "dataplane/dpdk/allocation.hpp"
#include "dataplane/dpdk/mbuf.hpp"
#include "dataplane/worker/counters.hpp"
#include "lib/net/ip_checks.hpp"
#include "tests/bench/environment.hpp"
#include "tests/unit/lib/support.hpp"

namespace isthmus::test {
namespace {

constexpr Qkey qkey{0xb1b};
constexpr Qpn own_qpn{0x48};
constexpr Qpn peer_qpn{0x49};
constexpr std::size_t target_count = 1 << 20;

GidKey own_key() {
    return {gid("10.0.0.1"), mac(1)};
}

IpAddress plus(const IpAddress& address, Uint128 offset) {
    return {to_bytes(to_number(address.bytes) + offset)};
}

}  // namespace

struct TestBed::Queue {
    TestBed* bed = nullptr;
    std::size_t next_frame = 0;
    std::size_t next_target = 0;
    Counter received;
    alignas(128) Counter sent;  // the other device's queue of this number may have another worker

    void make(std::span<rte_mbuf*, burst_size> frames) {
        if (rte_pktmbuf_alloc_bulk(bed->source_.device().pool().get(), frames.data(), frames.size()) != 0) {
            throw std::runtime_error{"the pool is empty"};
        }
        for (rte_mbuf* mbuf : frames) {
            const Buffer& frame = bed->frames_[next_frame];
            next_frame = next_frame + 1 == bed->frames_.size() ? 0 : next_frame + 1;
            std::memcpy(put(mbuf, mbuf, frame.size()), frame.data(), frame.size());
            if (!bed->targets_.empty()) {
                redirect(data_of(mbuf) + sizeof(EthernetHeader), bed->targets_[next_target++ % target_count]);
            }
        }
        received.add(frames.size());
    }

    void redirect(void* header, const Target& target) const {
        if (bed->scenario_.family == Family::ipv4) {
            static_cast<Ipv4Header*>(header)->destination = target.address.ipv4();
            static_cast<Ipv4Header*>(header)->checksum = target.ipv4_checksum;
        } else {
            static_cast<Ipv6Header*>(header)->destination = target.address;
        }
    }
};

TestBed::TestBed(const Scenario& scenario)
    : scenario_(scenario),
      dataplane_({.workers = scenario.workers, .interfaces = 2, .neighbors = 65536, .may_sleep = false}),
      source_(open(mac(1))),
      sink_(open(mac(1))),
      roce_(scenario.job == Job::decap ? source_ : sink_, dataplane_.tables().reclaimer, dataplane_.channel()),
      ipoib_(dataplane_.next_port_index(), roce_, scenario.workers),
      entry_(roce_.add_gid({own_key(), 104}).value()),
      queue_pair_(ipoib_.create_queue_pair(scenario.job == Job::decap ? ingress : egress, own_qpn).value()),
      queues_(scenario.workers) {
    if (scenario.neighbors == 0 || scenario.flows == 0) {
        throw std::invalid_argument{"a scenario needs a neighbour and a flow"};
    }
    Tables& tables = dataplane_.tables();
    for (const InterfaceId id : {ingress, egress}) {
        const bool is_ipoib = scenario.job == (id == ingress ? Job::decap : Job::encap);
        const Duties duties{.guard = id == ingress && scenario.rules != 0 ? make_guard() : nullptr};
        tables.publish(id, {.routes = &tables.vrfs[0],
                            .mtu = 2044,
                            .ipv6 = true,
                            .forwards = true,
                            .is_ipoib = is_ipoib,
                            .duties = duties});
    }
    source_.bind({{}, mac(1), ingress});
    insist(queue_pair_->configure({default_pkey, qkey, 2048, {entry_}}));
    for (std::size_t index = 0; index < scenario.neighbors; ++index) {
        publish_neighbor(index);
    }
    for (std::size_t flow = 0; flow < scenario.flows; ++flow) {
        frames_.push_back(frame_to(neighbor(flow % scenario.neighbors), flow));
    }
    add_routes();
    take_over_devices();
    dataplane_.serve({&input(), &output()});
}

TestBed::~TestBed() {
    dataplane_.stop();
}

EthernetPort TestBed::open(MacAddress address) {
    std::vector<std::size_t> workers(scenario_.workers);
    std::iota(workers.begin(), workers.end(), 0);
    return {dataplane_.next_port_index(),
            Device::open({unique_name("net_null") + ",no-rx=1", address, 2200, workers, workers.size()}).value(),
            dataplane_.tables().reclaimer};
}

void TestBed::take_over_devices() {
    for (Queue& queue : queues_) {
        queue.bed = this;
        queue.next_target = random_();
        queue_list_.push_back(&queue);
    }
    auto& source = rte_eth_fp_ops[source_.device().id()];
    auto& sink = rte_eth_fp_ops[sink_.device().id()];
    source.rxq.data = sink.txq.data = queue_list_.data();
    source.rx_pkt_burst = [](void* own, rte_mbuf** frames, std::uint16_t /*room*/) -> std::uint16_t {
        auto& queue = *static_cast<Queue*>(own);
        if (queue.bed->is_silent_) {
            return 0;
        }
        queue.make(std::span<rte_mbuf*, burst_size>{frames, burst_size});
        return burst_size;
    };
    sink.tx_pkt_burst = [](void* own, rte_mbuf** frames, std::uint16_t count) {
        static_cast<Queue*>(own)->sent.add(count);
        rte_pktmbuf_free_bulk(frames, count);
        return count;
    };
}

// The rules that deny are for the neighbours' own network, so that packets get far before they turn out not to match.
std::shared_ptr<const Guard> TestBed::make_guard() {
    const auto list = std::make_shared<AccessList>(AccessList{.otherwise = AccessAction::deny});
    while (list->rules.size() + scenario_.neighbors < scenario_.rules) {
        Prefix to = Prefix::host(neighbor(random_() % 4096));
        to.length -= random_() % 3 * 4;
        const auto port = static_cast<std::uint16_t>(100 + random_() % 30'000);
        list->rules.push_back({.action = AccessAction::deny,
                               .protocol = random_() % 2 == 0 ? IpProtocol::tcp : IpProtocol::udp,
                               .destination = to.network(),
                               .destination_port = PortRange(port, port + random_() % 2 * 100)});
    }
    for (std::size_t index = 0; index < scenario_.neighbors; ++index) {
        list->rules.push_back({.protocol = IpProtocol::udp, .destination = Prefix::host(neighbor(index))});
    }
    return std::make_shared<Guard>(list, Classifier::compile(list->rules).value(), scenario_.workers);
}

IpAddress TestBed::neighbor(std::size_t index) const {
    return plus(ip(scenario_.family == Family::ipv4 ? "198.19.0.2" : "2001:db8:1::2"), index);
}

const Endpoint& TestBed::endpoint(std::size_t index) {
    return *dataplane_.tables().endpoints.find(Destination::neighbor(egress, neighbor(index)));
}

void TestBed::publish_neighbor(std::size_t index) {
    const AddressVector to{.entry = entry_, .gid = plus(ip("10.0.0.2"), index).gid(), .mac = mac(2)};
    dataplane_.tables().endpoints.publish(
        Destination::neighbor(egress, neighbor(index)),
        scenario_.job == Job::encap
            ? ipoib_.make_endpoint(egress, queue_pair_->create_address_handle(to, peer_qpn).value(), 2044)
            : sink_.make_endpoint({{}, mac(1), egress}, mac(2), 2044));
}

void TestBed::add_routes() {
    const bool is_ipv4 = scenario_.family == Family::ipv4;
    RouteTable& table = dataplane_.tables().vrfs[0];
    for (std::size_t index = 0; index < scenario_.neighbors; ++index) {
        groups_.push_back({.hops = {{egress, neighbor(index)}}});
        dataplane_.tables().endpoints.add_shortcut(*groups_.back().only_neighbor(), groups_.back().endpoint);
    }
    // What the two interfaces' addresses bring.
    for (const char* own :
         is_ipv4 ? std::array{"198.18.0.1/16", "198.19.0.1/16"} : std::array{"2001:db8::1/64", "2001:db8:1::1/64"}) {
        table.set(prefix(own).network(), &groups_.emplace_back(NextHopGroup{.hops = {{egress}}}));
        table.set(Prefix::host(prefix(own).address), &groups_.emplace_back(NextHopGroup::Kind::local));
    }

    std::vector<IpAddress> destinations;
    while (destinations.size() < scenario_.routes) {
        const IpAddress address = is_ipv4 ? IpAddress::from_ipv4(static_cast<std::uint32_t>(random_()))
                                          : IpAddress{to_bytes(Uint128{random_() >> 3 | 1UL << 61} << 64 | 1)};
        if ((!is_ipv4 || is_plainly_ordinary(address.ipv4())) &&
            (is_ipv4 ? table.find(address.ipv4()) : table.find(address)) == nullptr) {
            table.set({address, static_cast<std::uint8_t>(is_ipv4 ? 24 : 48)},
                      &groups_[destinations.size() % scenario_.neighbors]);
            destinations.push_back(address);
        }
    }
    // A small table's packets are redirected too, so that the device costs the same. An ICRC would not survive that.
    while (scenario_.job != Job::decap && targets_.size() < target_count) {
        const IpAddress address = destinations.empty()
                                      ? neighbor(random_() % std::min(scenario_.neighbors, scenario_.flows))
                                      : destinations[random_() % destinations.size()];
        auto header = load<Ipv4Header>(&frames_.front()[sizeof(EthernetHeader)]);
        header.version_and_length = Ipv4Header::without_options;
        header.destination = address.ipv4();
        set_checksum(header);
        targets_.push_back({address, header.checksum});
    }
}

Buffer TestBed::frame_to(const IpAddress& destination, std::size_t flow) const {
    constexpr std::size_t around_segment = sizeof(EthernetHeader) + sizeof(Ipv4Header) + RTE_ETHER_CRC_LEN;
    Buffer segment(scenario_.size - around_segment);
    store(segment.data(), UdpHeader{1024 + flow % 60000, 9, segment.size()});
    const IpAddress source = ip(destination.is_ipv4() ? "198.18.0.2" : "2001:db8::2");
    Buffer packet;
    if (destination.is_ipv4()) {
        Ipv4Header header{.total_length = sizeof header + segment.size(),
                          .hop_limit = 64,
                          .protocol = IpProtocol::udp,
                          .source = source.ipv4(),
                          .destination = destination.ipv4()};
        set_checksum(header);
        append(packet, bytes_of(header));
    } else {
        append(packet, bytes_of(Ipv6Header{.payload_length = segment.size(),
                                           .protocol = IpProtocol::udp,
                                           .hop_limit = 64,
                                           .source = source,
                                           .destination = destination}));
    }
    append(packet, segment);
    const EtherType type = ether_type_of(scenario_.family);
    Buffer frame;
    if (scenario_.job == Job::decap) {
        append(frame, bytes_of(IpoibHeader{to_wire(type)}));
        append(frame, packet);
        return roce_frame({plus(ip("10.0.0.2"), flow).gid(), mac(2)}, {.gid = own_key().gid, .mac = own_key().mac},
                          {peer_qpn, own_qpn, default_pkey, qkey}, frame);
    }
    append(frame, bytes_of(EthernetHeader{mac(1), mac(2), to_wire(type)}));
    append(frame, packet);
    return frame;
}

void TestBed::receive(std::span<rte_mbuf*, burst_size> frames) {
    queues_.front().make(frames);
}

void TestBed::update() {
    constexpr std::size_t most_added = 64;
    RouteTable& table = dataplane_.tables().vrfs[0];
    if (++updates_ % 2 == 0) {
        publish_neighbor(random_() % scenario_.neighbors);
    } else if (added_.size() == most_added) {
        table.set(added_.front(), nullptr);
        added_.pop_front();
    } else {
        const std::uint8_t length = scenario_.family == Family::ipv4 ? 25 : 65;
        added_.push_back({targets_.empty() ? neighbor(0) : targets_[random_() % target_count].address, length});
        table.set(added_.back(),
                  &groups_[scenario_.routes == 0 ? scenario_.neighbors : updates_ % scenario_.neighbors]);
    }
}

std::uint64_t TestBed::sent() const {
    return std::transform_reduce(queues_.begin(), queues_.end(), std::uint64_t{0}, std::plus{},
                                 [](const Queue& queue) { return queue.sent.get(); });
}

std::uint64_t TestBed::lost() const {
    return std::transform_reduce(queues_.begin(), queues_.end(), std::uint64_t{0}, std::plus{},
                                 [](const Queue& queue) { return queue.received.get() - queue.sent.get(); });
}

}  // namespace isthmus::test
