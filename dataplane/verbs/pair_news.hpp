// What a worker has found out about its pairs, until the control thread has taken it.
#pragma once

#include <infiniband/verbs.h>

#include "dataplane/verbs/pair_state.hpp"

namespace isthmus::verbs {

class PairNews {
public:
    PairNews(const FabricPort& port, std::size_t most_pairs) : port_(port) { untold_.reserve(2 * most_pairs); }

    void note_first_message(const PairState& pair) { untold_.push_back({pair.qpn}); }
    /// Ends the pair, unless it has ended already.
    [[gnu::cold]] void note_failure(PairState& pair, rc::Failure failure);

    /// As much as the control thread takes now.
    void tell(Worker& worker) {
        if (!untold_.empty()) [[unlikely]] {
            tell_some(worker);
        }
    }
    bool is_untold(Qpn qpn) const { return std::ranges::count(untold_, qpn, &ConnectionNews::qpn) != 0; }
    /// While the worker has stopped.
    std::vector<ConnectionNews> take_all();

private:
    void tell_some(Worker& worker);

    const FabricPort& port_;
    std::vector<ConnectionNews> untold_;
};

rc::Failure failure_of_send(ibv_wc_status status);
rc::Failure failure_of_receive(ibv_wc_status status);

}  // namespace isthmus::verbs
