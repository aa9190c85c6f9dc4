// Puts together fragments that are for the gateway itself. For the control thread: workers forward fragments as they
// are.
#pragma once

#include <memory>

#include "dataplane/packet.hpp"
#include "dataplane/worker/counters.hpp"

struct rte_ip_frag_tbl;
struct rte_ip_frag_death_row;

namespace isthmus {

class Reassembly {
public:
    explicit Reassembly(DropCounters& drops);
    Reassembly(const Reassembly&) = delete;
    Reassembly& operator=(const Reassembly&) = delete;
    ~Reassembly();

    /// Takes the packet's mbuf. Returns it if it is no fragment, the whole if this completes one, and otherwise null.
    rte_mbuf* add(const Packet& packet);
    void expire();

private:
    void bury();

    DropCounters& drops_;
    std::unique_ptr<rte_ip_frag_tbl, void (*)(rte_ip_frag_tbl*)> table_;
    std::unique_ptr<rte_ip_frag_death_row> dead_;
};

}  // namespace isthmus
