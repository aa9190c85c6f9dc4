#include "dataplane/verbs/pair_news.hpp"

#include "dataplane/worker/worker.hpp"

namespace isthmus::verbs {

void PairNews::note_failure(PairState& pair, rc::Failure failure) {
    if (pair.end()) {
        untold_.push_back({pair.qpn, failure});
    }
}

void PairNews::tell_some(Worker& worker) {
    auto next = untold_.begin();
    while (next != untold_.end() &&
           !worker.tell_control(EventClass::connection, event::ConnectionChanged{&port_, *next})) {
        ++next;
    }
    untold_.erase(untold_.begin(), next);
}

std::vector<ConnectionNews> PairNews::take_all() {
    std::vector<ConnectionNews> all = untold_;
    untold_.clear();  // it keeps its room
    return all;
}

rc::Failure failure_of_send(ibv_wc_status status) {
    switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
        return rc::Failure::retries_exceeded;
    case IBV_WC_RNR_RETRY_EXC_ERR:
        return rc::Failure::rnr_retries_exceeded;
    case IBV_WC_REM_INV_REQ_ERR:
        return rc::Failure::refused_as_invalid;
    case IBV_WC_REM_ACCESS_ERR:
        return rc::Failure::refused_access;
    case IBV_WC_REM_OP_ERR:
        return rc::Failure::remote_operation;
    case IBV_WC_BAD_RESP_ERR:
        return rc::Failure::bad_response;
    default:
        return rc::Failure::adapter;
    }
}

rc::Failure failure_of_receive(ibv_wc_status status) {
    switch (status) {
    case IBV_WC_LOC_LEN_ERR:
    case IBV_WC_REM_INV_REQ_ERR:
        return rc::Failure::invalid_request;
    case IBV_WC_LOC_ACCESS_ERR:
    case IBV_WC_REM_ACCESS_ERR:
        return rc::Failure::access_violation;
    default:
        return rc::Failure::adapter;
    }
}

}  // namespace isthmus::verbs
