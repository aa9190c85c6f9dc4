#include "tests/simulation/ledger.hpp"

#include "tests/virtual/check.hpp"
#include "tests/virtual/frames.hpp"

namespace isthmus::simulation {
namespace {

/// Follows the UDP header. The rest differs from one packet to the next.
struct Label {
    std::array<std::uint8_t, 8> marker{'l', 'e', 'd', 'g', 'e', 'r', 0xa5, 0x5a};
    Be32 tag;
};

std::uint64_t worker_drops(const Dataplane& dataplane) {
    std::uint64_t sum = 0;
    for (std::size_t worker = 0; worker < dataplane.worker_count(); ++worker) {
        const DropCounters& drops = dataplane.counters(worker).drops;
        for (std::size_t reason = 0; reason < drop_count; ++reason) {
            sum += drops.get(static_cast<Drop>(reason));
        }
    }
    return sum;
}

/// A worker counts these, and the control thread frees the packet once it has made the ICMP error.
std::uint64_t reported_drops(const Machine& machine) {
    using enum Drop;
    return machine.dropped(no_route) + machine.dropped(unresolved) + machine.dropped(interface_down) +
           machine.dropped(too_big);
}

}  // namespace

Buffer Ledger::make_packet(NodeId from, const Envelope& envelope, std::size_t size) {
    packets_.push_back({from, envelope.destination});
    ++totals_.sent;
    Buffer message =
        join({bytes_of(UdpHeader{9, 9, static_cast<std::uint16_t>(size)}), bytes_of(Label{.tag = last_tag()})});
    while (message.size() < size) {
        message.push_back(last_tag() + message.size() / 3);
    }
    return build_ip(envelope, IpProtocol::udp, message);
}

Tag Ledger::tag_in(Bytes frame) {
    constexpr std::size_t longest_headers = 160;
    constexpr Label label;
    const void* const found =
        memmem(frame.data(), std::min(frame.size(), longest_headers), label.marker.data(), label.marker.size());
    return found == nullptr ? 0 : load<Label>(found).tag.value();
}

void Ledger::on_fabric(Tag tag, Bytes frame, unsigned copies) {
    Entry& packet = packets_.at(tag - 1);
    if (!is_of_connection(frame)) {
        require(packet.connection == nullptr && packet.copies == 0, "packet {} is sent twice", tag);
        packet.copies = copies;
        return;
    }
    Connection& connection =
        connections_[{packet.from, header_at<Bth>(frame, layout_of(frame)->bth)->destination(), packet.to.family()}];
    if (packet.connection == nullptr) {
        packet.connection = &connection;
        packet.place = connection.sent++;
    }
    require(packet.connection == &connection && packet.copies == 0, "packet {} is sent in two ways", tag);
}

void Ledger::on_delivered(NodeId node, Tag tag, Bytes frame) {
    const auto ip = parse_ip(frame.subspan(sizeof(EthernetHeader)));
    require(ip.has_value(), "packet {} is cut short", tag);
    if (ip->is_icmp()) {
        return;  // an error that quotes it
    }
    Entry& packet = packets_.at(tag - 1);
    require(ip->destination == packet.to && (ip->is_fragment || ip->has_valid_message()), "packet {} is damaged", tag);
    packet.reached.insert(node);
    ++totals_.delivered;
    if (Connection* const connection = packet.connection) {
        require(packet.place == connection->delivered,
                "a connection delivers its message {} (packet {}) in place of {}", packet.place, tag,
                connection->delivered);
        ++connection->delivered;
        ++totals_.by_connection;
    } else {
        require(packet.reached.count(node) <= packet.copies, "packet {} arrives more often than it was sent", tag);
    }
}

void Ledger::audit(NodeId node, Machine& machine, Account& account, bool of_workers) {
    std::vector<Tag> lost = std::exchange(machine.unsent, {});
    std::erase_if(lost, [&](Tag tag) {
        const Entry& packet = entry(tag);
        return packet.from == node && packet.connection != nullptr && !packet.reached.empty();
    });
    if (!of_workers) {
        account.freed_by_control += lost.size();
        require(lost.empty() || account.freed_by_control <= reported_drops(machine),
                "node {}'s control thread frees packet {} without counting it", node, lost.empty() ? 0 : lost[0]);
    } else {
        const std::uint64_t before = std::exchange(account.drops, worker_drops(machine.gateway().dataplane()));
        require(lost.size() <= account.drops - before, "node {} frees packets {}, and counts {} drops", node,
                fmt::join(lost, ", "), account.drops - before);
    }
    totals_.counted += lost.size();
}

}  // namespace isthmus::simulation
