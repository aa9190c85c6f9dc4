// `ping`: the gateway sends one probe for each request. The pace, the sweep and the tally are here, so that nothing
// goes on when this has gone.
#include <csignal>

#include "cli/interruption.hpp"
#include "cli/packet_request.hpp"
#include "control/management/rping_requests.hpp"
#include "lib/base/format.hpp"
#include "lib/base/text.hpp"
#include "lib/ping/echo.hpp"
#include "lib/ping/sweep.hpp"
#include "lib/rping/distribution.hpp"

namespace isthmus::cli {
namespace {

using ping::Sweep;
using Clock = std::chrono::steady_clock;

constexpr double longest_interval = 3600;  // seconds
constexpr std::size_t most_kinds_of_failure = 64;

std::string text_of(const Json& row, const char* field) {
    return row.at(field).is_null() ? "" : printable(row.at(field).get<std::string>());
}

std::string describe_probe(const Json& probe) {
    const std::string result = text_of(probe, "result");
    const std::string from = text_of(probe, "from");
    if (result == "reply") {
        return fmt::format("reply from {}, ttl {}, {:.3f} ms", from, probe.at("ttl").dump(),
                           probe.at("round_trip_ns").get<double>() / 1e6);
    }
    if (result == "corrupt") {
        return fmt::format("corrupt reply from {}", from);
    }
    if (result == "icmp_error") {
        return fmt::format("ICMP {} from {}{}", text_of(probe, "reason"), from,
                           probe.at("mtu").is_null() ? "" : ", MTU " + probe.at("mtu").dump());
    }
    if (result == "not_sent") {
        return fmt::format("not sent, {}: {}", text_of(probe, "reason"), text_of(probe, "description"));
    }
    return "no reply";
}

Sweep::Outcome outcome_of(const Json& probe) {
    using enum Sweep::Outcome;
    const Json& result = probe.at("result");
    if (probe.at("reason") == "too_big") {
        return result == "not_sent" ? over_local_mtu : icmp_too_big;
    }
    return result == "reply" ? passed : result == "corrupt" ? corrupt : lost;
}

/// The probes so far.
class Run {
public:
    Run(const std::string& instance, PacketRequest request, Duration interval, bool is_quiet)
        : instance_(instance), request_(std::move(request.fields)), interval_(interval), is_quiet_(is_quiet) {}

    /// Waits for its turn. Null if the run is over: then it was interrupted, or there is an error().
    Json probe(std::uint16_t size);

    std::uint64_t probes() const { return probes_; }
    std::uint64_t replies() const { return times_.count(); }
    const std::optional<Error>& error() const { return error_; }
    Json report() const;

private:
    void tally(const Json& probe);

    const std::string& instance_;
    Json request_;
    Duration interval_;
    bool is_quiet_;
    Instant next_turn_;
    std::uint64_t probes_ = 0;
    rping::Distribution times_;
    Json origin_{{"interface", nullptr}, {"source", nullptr}};  // of the latest probe
    std::vector<std::pair<Json, std::uint64_t>> failures_;
    std::optional<Error> error_;
};

Json Run::probe(std::uint16_t size) {
    while (!is_interrupted() && Clock::now() < next_turn_) {
        pause_until(next_turn_);
    }
    if (is_interrupted()) {
        return {};
    }
    next_turn_ = Clock::now() + interval_;
    request_["size"] = size;
    const auto answer = ask(instance_, request_, "ping");
    if (!answer) {
        error_ = is_interrupted() ? std::nullopt : std::optional{answer.error()};
        return {};
    }
    const Json origin{{"interface", answer->at("interface")}, {"source", answer->at("source")}};
    const bool is_news = std::exchange(origin_, origin) != origin && !origin.at("source").is_null();
    tally(*answer);
    if (!is_quiet_) {
        if (is_news) {
            fmt::print("{} from {} on {}\n", text_of(request_, "ping"), text_of(origin, "source"),
                       text_of(origin, "interface"));
        }
        fmt::print("probe {}, {} bytes: {}\n", probes_, size, describe_probe(*answer));
        std::fflush(stdout);
    }
    return *answer;
}

void Run::tally(const Json& probe) {
    ++probes_;
    if (probe.at("result") == "reply") {
        times_.add(Duration{probe.at("round_trip_ns").get<std::int64_t>()});
        return;
    }
    Json kind;
    for (const char* const field : {"result", "reason", "description", "from", "mtu"}) {
        kind[field] = probe.at(field);
    }
    const auto known = std::ranges::find_if(failures_, [&](const auto& failure) { return failure.first == kind; });
    if (known != failures_.end()) {
        ++known->second;
    } else if (failures_.size() < most_kinds_of_failure) {
        failures_.emplace_back(std::move(kind), 1);
    }
}

Json Run::report() const {
    Json report{{"address", request_.at("ping")}};
    report.update(origin_);
    report.update(Json{{"probes", probes_},
                       {"replies", replies()},
                       {"round_trip_us", describe_times(times_)},
                       {"failures", Json::array()}});
    for (auto [kind, count] : failures_) {
        kind["probes"] = count;
        report["failures"].push_back(std::move(kind));
    }
    return report;
}

void print_summary(const Json& report) {
    fmt::print("{} of {} probes answered\n", report.at("replies").dump(), report.at("probes").dump());
    if (const Json& times = report.at("round_trip_us"); !times.is_null()) {
        const auto at = [&](const char* field) { return times.at(field).get<double>() / 1000; };
        fmt::print("round trip: min {:.3f}, median {:.3f}, max {:.3f} ms\n", at("min"), at("p50"), at("max"));
    }
}

struct Conclusion {
    bool is_good = false;
    Json limit;
    std::string text;
};

Conclusion repeat(Run& run, std::uint16_t size, std::uint32_t count) {
    while ((count == 0 || run.probes() < count) && !run.probe(size).is_null()) {
    }
    return {run.probes() != 0 && run.replies() == run.probes()};
}

Conclusion sweep(Run& run, std::uint16_t smallest, std::uint16_t largest) {
    Sweep search{smallest, largest};
    while (const auto size = search.next()) {
        const Json probe = run.probe(*size);
        if (probe.is_null()) {
            return {.text = "no limit found: the sweep did not finish"};
        }
        search.record(outcome_of(probe), probe.at("mtu").is_null() ? 0 : probe.at("mtu").get<std::uint16_t>());
    }
    const auto limit = search.limit();
    if (!limit) {
        return {.text = run.replies() == 0 ? "no limit found: the smallest packet gets no reply"
                                           : "no limit found: packets are lost whatever their size"};
    }
    struct Cause {
        const char* name;
        bool is_good;
        const char* text;
    };
    constexpr std::array causes{
        // in the order of Sweep::Outcome
        Cause{"none", true, "larger packets were not tried"},
        Cause{"silent_loss", false, "larger packets are lost silently, though they fit the gateway's MTU"},
        Cause{"corruption", false, "larger packets come back changed"},
        Cause{"local_mtu", true, "that is the gateway's own MTU towards the next hop"},
        Cause{"icmp_too_big", true, "a router answers larger packets with an ICMP too-big"}};
    const Cause& cause = causes.at(static_cast<std::size_t>(limit->beyond));
    return {cause.is_good,
            {{"size", limit->size}, {"cause", cause.name}},
            fmt::format("{} bytes pass: {}", limit->size, cause.text)};
}

Result<PacketRequest> make_request(const PingOptions& options) {
    auto request = make_packet_request("ping", options.packet);
    if (!request) {
        return request;
    }
    if (!request->address.is_unicast()) {
        return fail("{} is not one node's address", request->address);
    }
    if (request->address.is_link_local() && request->fields.value("interface", "").empty()) {
        return fail("{} is link-local, so it needs --interface", request->address);
    }
    const double longest_timeout = std::chrono::duration<double>{ping::longest_timeout}.count();
    if (!(options.timeout >= 0.001 && options.timeout <= longest_timeout)) {
        return fail("--timeout is from 0.001 to {} seconds", longest_timeout);
    }
    if (options.interval && !(*options.interval >= 0 && *options.interval <= longest_interval)) {
        return fail("--interval is from 0 to {} seconds", longest_interval);
    }
    request->fields["timeout_ms"] = std::lround(1000 * options.timeout);
    request->fields["dont_fragment"] = options.packet.dont_fragment || options.sweep;
    return request;
}

}  // namespace

Exit probe_with_ping(const PingOptions& options, const std::string& instance, bool json) {
    const auto request = make_request(options);
    if (!request) {
        return complain(request.error().message, Exit::bad_input);
    }
    catch_interruptions({SIGINT, SIGTERM});
    Run run{instance, *request, from_seconds(options.interval.value_or(options.sweep ? 0 : 1)), json};
    const Conclusion conclusion = options.sweep ? sweep(run, ping::smallest_size(request->address.family()),
                                                        options.packet.size.value_or(UINT16_MAX))
                                                : repeat(run, request->fields.at("size"), options.count);
    if (run.probes() != 0 || !run.error()) {
        Json report = run.report();
        report["limit"] = conclusion.limit;
        if (json) {
            print_as_json("ping", report);
        } else {
            print_summary(report);
            fmt::print("{}{}", conclusion.text, conclusion.text.empty() ? "" : "\n");
        }
        std::fflush(stdout);
    }
    if (run.error()) {
        return complain(run.error()->message, Exit::failed);
    }
    return conclusion.is_good ? Exit::good : Exit::failed;
}

}  // namespace isthmus::cli
