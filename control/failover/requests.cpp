#include "control/failover/requests.hpp"

#include "control/failover/failover.hpp"
#include "control/gateway.hpp"
#include "control/management/request_fields.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

Row describe(const VirtualRouter& router) {
    const config::FailoverGroup& group = router.settings();
    const auto master = router.election().other_master(EventLoop::now());
    const std::string problem = router.problem();
    Row addresses = Row::array();
    for (const auto& [interface, listed] : group.addresses) {
        for (const IpAddress& address : listed) {
            addresses.push_back({{"address", to_string(address)}, {"interface", interface}});
        }
    }
    return {{"name", group.name},
            {"state", router.state_name()},
            {"problem", problem.empty() ? Row() : Row(problem)},
            {"interface", group.interface},
            {"id", group.id},
            {"priority", group.election.priority},
            {"interval_ms", group.election.interval / std::chrono::milliseconds{1}},
            {"master", master ? Row(to_string(master->address)) : Row()},
            {"master_priority", master ? Row(master->priority) : Row()},
            {"addresses", addresses},
            {"takeovers", router.counts().takeovers},
            {"rx_advertisements", router.counts().received},
            {"tx_advertisements", router.counts().sent}};
}

}  // namespace

void list_failover(const Gateway& gateway, const RowSink& emit) {
    for (const auto& router : gateway.network().roles().get<Failover>().routers()) {
        emit(describe(*router));
    }
}

void answer_drain(Gateway& gateway, const Row& request, const Reply& reply) {
    const auto answer = [&gateway, reply](const Result<>& outcome) {
        Row rows = Row::array();
        list_failover(gateway, [&](const Row& row) { rows.push_back(row); });
        reply(to_text("drain", outcome ? Result<Row>{tl::in_place, rows} : failure_of(outcome)));
    };
    auto& failover = gateway.network().roles().get<Failover>();
    if (const std::string action = text_in(request, "drain"); action == "start") {
        failover.drain(answer);
    } else if (action == "undo") {
        answer(failover.undo_drain());
    } else {
        answer(fail("{}", unknown_request));
    }
}

}  // namespace isthmus
