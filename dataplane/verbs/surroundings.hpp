// What the parts of a verbs port share, in the control thread.
#pragma once

#include "dataplane/tables/reclaimer.hpp"
#include "dataplane/verbs/gid_mirror.hpp"
#include "dataplane/verbs/memory_keys.hpp"
#include "dataplane/worker/counters.hpp"
#include "lib/base/format.hpp"

namespace isthmus::verbs {

/// An open adapter that knows our buffers.
struct Session {
    std::shared_ptr<const Adapter> adapter;
    MemoryKeys keys;
};

struct Surroundings {
    const PortInfo& port;
    const GidMirror& gids;
    Reclaimer& reclaimer;
    DropCounters& drops;
    std::function<void(const std::string&)> warn;

    Result<std::uint16_t> pkey_index_of(Pkey pkey) const {
        const auto index = port.find_pkey_index(pkey);
        return index ? Result<std::uint16_t>{*index} : fail("P_Key {} is not in the port's table", pkey);
    }
};

}  // namespace isthmus::verbs
