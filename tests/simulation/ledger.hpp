// The hosts' packets: makes them, recognises them on any wire, and holds the gateways to account for each.
#pragma once

#include <set>

#include "tests/virtual/machine.hpp"

namespace isthmus::simulation {

using NodeId = std::size_t;

class Ledger {
public:
    struct Totals {
        std::uint64_t sent = 0;
        std::uint64_t delivered = 0;
        std::uint64_t by_connection = 0;  // of those
        std::uint64_t counted = 0;        // as drops
    };

    /// What one run of one gateway has counted so far.
    struct Account {
        std::uint64_t drops = 0;
        std::uint64_t freed_by_control = 0;
    };

    /// An IP packet with a new tag in it.
    Buffer make_packet(NodeId from, const Envelope& envelope, std::size_t size);
    Tag last_tag() const { return static_cast<Tag>(packets_.size()); }
    static Tag tag_in(Bytes frame);

    /// A frame on its way into the fabric, which will carry that many copies.
    void on_fabric(Tag tag, Bytes frame, unsigned copies);
    /// A frame that has left `node` for its host.
    void on_delivered(NodeId node, Tag tag, Bytes frame);
    /// Each packet that the gateway has let go of in this turn must have been passed on or counted.
    void audit(NodeId node, Machine& machine, Account& account, bool of_workers);

    bool has_reached(Tag tag, NodeId node) const { return entry(tag).reached.contains(node); }
    bool went_by_connection(Tag tag) const { return entry(tag).connection != nullptr; }
    const Totals& totals() const { return totals_; }

private:
    /// Counts its messages.
    struct Connection {
        std::uint32_t sent = 0;
        std::uint32_t delivered = 0;
    };

    struct Entry {
        NodeId from = 0;
        IpAddress to;
        Connection* connection = nullptr;
        std::uint32_t place = 0;  // among the connection's messages
        unsigned copies = 0;      // that the fabric has made
        std::multiset<NodeId> reached;
    };

    const Entry& entry(Tag tag) const { return packets_.at(tag - 1); }

    std::vector<Entry> packets_;
    /// By the sender and the receiver's queue pair. A gateway routes a burst's two IP versions one after the other.
    std::map<std::tuple<NodeId, Qpn, Family>, Connection> connections_;
    Totals totals_;
};

}  // namespace isthmus::simulation
