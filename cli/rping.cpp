// `rping`: the gateway does the work, and this watches it.
#include <fmt/format.h>

#include <csignal>
#include <thread>

#include "cli/answers.hpp"
#include "cli/interruption.hpp"
#include "lib/base/text.hpp"
#include "lib/net/address.hpp"

namespace isthmus::cli {
namespace {

constexpr std::chrono::milliseconds watch_interval{50};

Result<Json> run_to_end(const std::string& instance, const Json& run) {
    // The first signal asks for the report. The second ends the process, in case the gateway does not answer.
    catch_interruptions({SIGINT, SIGTERM}, true);
    while (!is_interrupted()) {
        const auto state = ask(instance, {{"rping", "watch"}, {"run", run}}, "rping");
        if (!state && !is_interrupted()) {
            return state;
        }
        if (!state || state->value("ended", true)) {
            break;
        }
        std::this_thread::sleep_for(watch_interval);
    }
    return ask(instance, {{"rping", "stop"}, {"run", run}}, "rping");
}

void print_report(const Json& report) {
    const auto text = [&](const char* field) { return printable(report.at(field).get<std::string>()); };
    const auto number = [&](const char* field) { return report.at(field).dump(); };
    fmt::print("{} port {} from {} ({}/{}), path MTU {}\n", text("address"), number("service_port"), text("source"),
               text("port"), text("gid_name"), number("ib_mtu"));
    fmt::print("{}{} iterations of {} bytes validated, {} packets retransmitted\n", number("completed"),
               report.at("count").is_null() ? "" : " of " + number("count"), number("size"), number("retransmissions"));
    Json rows = Json::array();
    for (const auto& [field, name] : {std::pair{"round_trip_us", "round trip"}, {"iteration_us", "iteration"}}) {
        if (!report.at(field).is_null()) {
            Json row{{"microseconds", name}};
            for (const auto& [column, value] : report.at(field).items()) {
                row[column] = value.is_number_float() ? Json(fmt::format("{:.1f}", value.get<double>())) : value;
            }
            rows.push_back(row);
        }
    }
    print_table(rows);
}

}  // namespace

Exit probe_with_rping(const RpingOptions& options, const std::string& instance, bool json) {
    const auto address = IpAddress::parse(options.address);
    if (!address || !address->is_unicast()) {
        return complain(quote(options.address) + " is not a node's IP address, such as 192.0.2.2 or 2001:db8::2",
                        Exit::bad_input);
    }
    const Json request{{"rping", "start"},       {"address", to_string(*address)},
                       {"port", options.port},   {"gid_name", options.entry},
                       {"count", options.count}, {"service_port", options.service_port},
                       {"size", options.size},   {"timeout_ms", 1000U * options.timeout}};
    const auto report = ask(instance, request, "rping").and_then([&](const Json& started) {
        return run_to_end(instance, started.at("run"));
    });
    if (!report) {
        return complain(report.error().message, Exit::failed);
    }
    if (json) {
        print_as_json("rping", *report);
    } else if (!report->at("round_trip_us").is_null()) {
        print_report(*report);
    }
    const Json& error = report->at("error");
    return error.is_null() ? Exit::good : complain(error.get<std::string>(), Exit::failed);
}

}  // namespace isthmus::cli
