// Puts together fragments that are for the gateway itself. For the control thread: workers forward fragments as they
// are.
#pragma once

#include <map>
#include <memory>

#include "dataplane/packet.hpp"
#include "dataplane/worker/counters.hpp"
#include "lib/base/time.hpp"

struct rte_ip_frag_tbl;
struct rte_ip_frag_death_row;

namespace isthmus {

class Reassembly {
public:
    explicit Reassembly(DropCounters& drops);
    Reassembly(const Reassembly&) = delete;
    Reassembly& operator=(const Reassembly&) = delete;
    ~Reassembly();

    static bool is_fragment(const Packet& packet);

    /// Takes a fragment's mbuf. Returns the whole if this completes one, and otherwise null.
    rte_mbuf* add(const Packet& packet, Instant now);
    void expire(Instant now);

private:
    struct Table {
        std::unique_ptr<rte_ip_frag_tbl, void (*)(rte_ip_frag_tbl*)> fragments;
        Instant last_use;
    };

    /// Null if too many interfaces have one.
    rte_ip_frag_tbl* table_for(InterfaceId interface, Instant now);
    bool admit_chain(const rte_mbuf* mbuf, Instant now);
    void bury();

    DropCounters& drops_;
    std::map<InterfaceId, Table> tables_;  // apart, because tenants may use the same addresses
    std::unique_ptr<rte_ip_frag_death_row> dead_;
    Instant period_start_;
    std::uint64_t in_chains_ = 0;
};

}  // namespace isthmus
