#include "control/management/rping_requests.hpp"

#include "control/management/request_fields.hpp"
#include "control/rping/rping_service.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

Row describe(const RpingService::Job& job) {
    const RpingRun& run = *job.run;
    const RpingRun::Settings& settings = run.settings();
    const Result<> outcome = run.outcome().value_or(Result<>{});
    return {{"address", to_string(settings.destination)},
            {"service_port", settings.service_port},
            {"port", job.order.port},
            {"gid_name", job.order.entry},
            {"source", to_string(settings.source)},
            {"ib_mtu", run.path_mtu() != 0 ? Row(run.path_mtu()) : Row()},
            {"size", settings.size},
            {"count", settings.count != 0 ? Row(settings.count) : Row()},
            {"completed", run.client().completed()},
            {"retransmissions", run.retransmissions()},
            {"round_trip_us", describe_times(run.client().round_trips())},
            {"iteration_us", describe_times(run.client().iterations())},
            {"error", outcome ? Row() : Row(outcome.error().message)}};
}

Result<Row> start(RpingService& service, const Row& request) {
    const auto address = IpAddress::parse(text_in(request, "address"));
    const auto service_port = number_in<std::uint16_t>(request, "service_port", 1);
    const auto count = number_in<std::uint32_t>(request, "count");
    const auto size = number_in<std::uint32_t>(request, "size", 1, rping::largest_size);
    const auto timeout = number_in<std::uint32_t>(request, "timeout_ms", 1);
    if (!address || !address->is_unicast() || !service_port || !count || !size || !timeout) {
        return fail("the request needs a unicast address, and a service_port, count, size and timeout_ms in range");
    }
    const RpingRun::Settings run{.destination = *address,
                                 .service_port = *service_port,
                                 .count = *count,
                                 .size = *size,
                                 .patience = std::chrono::milliseconds{*timeout}};
    return service.start({text_in(request, "port"), text_in(request, "gid_name"), run}).map([](std::uint32_t number) {
        return Row{{"run", number}};
    });
}

}  // namespace

Row describe_times(const rping::Distribution& times) {
    if (times.count() == 0) {
        return {};
    }
    const auto at = [&](unsigned percent) {
        return std::chrono::duration<double, std::micro>{times.percentile(percent)}.count();
    };
    return {{"samples", times.count()},
            {"min", at(0)},
            {"p50", at(50)},
            {"p90", at(90)},
            {"p99", at(99)},
            {"max", at(100)}};
}

Result<Row> answer_rping(RpingService& service, const Row& request) {
    const std::string action = text_in(request, "rping");
    if (action == "start") {
        return start(service, request);
    }
    const auto number = number_in<std::uint32_t>(request, "run");
    if (!number || (action != "watch" && action != "stop")) {
        return fail("{}", unknown_request);
    }
    return service.renew(*number).map([&](const RpingService::Job* job) {
        if (action == "watch") {
            return Row{{"ended", job->run->outcome().has_value()}, {"completed", job->run->client().completed()}};
        }
        job->run->stop();
        Row report = describe(*job);
        service.forget(*number);
        return report;
    });
}

}  // namespace isthmus
