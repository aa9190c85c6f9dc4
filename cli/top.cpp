// `top`: asks for four `show` topics over and over, and shows how they change.
#include <fmt/chrono.h>

#include <csignal>

#include "cli/answers.hpp"
#include "cli/interruption.hpp"
#include "cli/probe_commands.hpp"
#include "cli/top/screen.hpp"
#include "lib/base/format.hpp"
#include "lib/base/text.hpp"

namespace isthmus::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double shortest_refresh = 0.05;  // seconds
constexpr double longest_refresh = 3600;

top::Counter counter_in(const Json& row, const char* field) {
    return {row.at(field).get<std::uint64_t>()};
}

std::optional<double> figure_in(const Json& row, const char* field) {
    return row.at(field).is_null() ? std::nullopt : std::optional{row.at(field).get<double>()};
}

top::Traffic traffic_in(const Json& row, const char* state) {
    return {row.at("name"),
            row.at(state),
            counter_in(row, "rx_packets"),
            counter_in(row, "rx_bytes"),
            counter_in(row, "tx_packets"),
            counter_in(row, "tx_bytes")};
}

// The workers come last: they tell of a restart, even one between these requests.
Result<top::Reading> take_reading(const std::string& instance) {
    top::Reading reading{.time = Clock::now()};
    Json all;
    for (const char* const topic : {"ports", "interfaces", "drops", "workers"}) {
        auto rows = ask(instance, {{"show", topic}}, topic);
        if (!rows) {
            return failure_of(rows);
        }
        all[topic] = std::move(*rows);
    }
    for (const Json& row : all["ports"]) {
        reading.ports.push_back(traffic_in(row, "link"));
    }
    for (const Json& row : all["interfaces"]) {
        reading.interfaces.push_back(traffic_in(row, "state"));
    }
    for (const Json& row : all["drops"]) {
        reading.drops.push_back({row.at("reason"), counter_in(row, "packets")});
    }
    for (const Json& row : all["workers"]) {
        reading.workers.push_back({.name = row.at("worker").dump(),
                                   .cpu = row.at("cpu"),
                                   .packets{counter_in(row, "packets").total + counter_in(row, "handed_packets").total},
                                   .busy_share = figure_in(row, "busy_share"),
                                   .cycles_per_packet = figure_in(row, "cycles_per_packet"),
                                   .burst_size = figure_in(row, "burst_size"),
                                   .held_packets = row.at("held_packets")});
    }
    return reading;
}

Json or_null(std::optional<double> value, double factor = 1) {
    return value ? Json(*value * factor) : Json();
}

Json to_rows(const std::vector<top::Traffic>& all, const char* state) {
    Json rows = Json::array();
    for (const top::Traffic& each : all) {
        rows.push_back({{"name", each.name},
                        {state, each.state},
                        {"rx_packets_per_second", or_null(each.rx_packets.rate)},
                        {"rx_bits_per_second", or_null(each.rx_bytes.rate, 8)},
                        {"tx_packets_per_second", or_null(each.tx_packets.rate)},
                        {"tx_bits_per_second", or_null(each.tx_bytes.rate, 8)}});
    }
    return rows;
}

Json to_report(const top::Reading& reading, Duration span) {
    Json report{{"seconds", std::chrono::duration<double>{span}.count()},
                {"ports", to_rows(reading.ports, "link")},
                {"interfaces", to_rows(reading.interfaces, "state")},
                {"drops", Json::array()},
                {"workers", Json::array()}};
    for (const auto& [name, packets] : reading.drops) {
        if (packets.total != 0) {
            report["drops"].push_back(
                {{"reason", name}, {"packets", packets.total}, {"packets_per_second", or_null(packets.rate)}});
        }
    }
    for (const top::Load& each : reading.workers) {
        report["workers"].push_back({{"worker", std::stoul(each.name)},
                                     {"cpu", each.cpu},
                                     {"packets_per_second", or_null(each.packets.rate)},
                                     {"busy_share", or_null(each.busy_share)},
                                     {"cycles_per_packet", or_null(each.cycles_per_packet)},
                                     {"burst_size", or_null(each.burst_size)},
                                     {"held_packets", each.held_packets}});
    }
    return report;
}

/// The latest reading, or why there is none.
class Watch {
public:
    explicit Watch(const std::string& instance) : instance_(instance), latest_(take_reading(instance)) {}

    void renew() {
        const Instant before = latest_ ? latest_->time : time_;
        time_ = Clock::now();
        auto reading = take_reading(instance_);
        if (reading && latest_) {
            add_rates(*reading, *latest_);
        }
        span_ = (reading ? reading->time : time_) - before;
        latest_ = std::move(reading);
    }

    const Result<top::Reading>& latest() const { return latest_; }
    Instant time() const { return time_; }

    std::vector<top::Line> draw(std::optional<top::Size> size) const {
        const std::string title = fmt::format("{}  {:%T}{}", printable(instance_), fmt::localtime(std::time(nullptr)),
                                              size ? "  (q quits)" : "");
        return latest_ ? top::draw(title, *latest_, size) : top::draw_absence(title, latest_.error().message, size);
    }

    /// False if the output cannot be written.
    bool print(bool json) const {
        if (json && latest_) {
            print_as_json("top", to_report(*latest_, span_));
        } else if (json) {
            print_as_json("error", latest_.error().message);
        } else {
            for (const top::Line& line : draw(std::nullopt)) {
                fmt::print("{}\n", line.text);
            }
            fmt::print("\n");
        }
        return std::fflush(stdout) == 0;
    }

private:
    const std::string& instance_;
    Instant time_ = Clock::now();
    Duration span_{};
    Result<top::Reading> latest_;
};

/// False if the user has had enough.
bool wait_for_turn(const Watch& watch, Duration interval, std::optional<top::Screen>& screen) {
    const Instant turn = watch.time() + interval;
    do {
        if (screen) {
            top::Screen::show(watch.draw(top::Screen::size()));
        }
        pause_until(turn, screen ? screen->keyboard() : -1);
        if (is_interrupted() || (screen && !screen->attend())) {
            return false;
        }
    } while (Clock::now() < turn);
    return true;
}

/// Fails if it ran to its count, and the gateway was away in the end.
Result<> show_frames(Watch& watch, const TopOptions& options, bool json) {
    catch_interruptions({SIGINT, SIGTERM, SIGHUP, SIGQUIT});
    std::optional<top::Screen> screen;
    // A picture on the alternate screen would go with the command, so counted frames are printed.
    if (!json && options.count == 0 && top::Screen::is_available()) {
        screen.emplace();
    }
    for (std::uint32_t frame = 0; options.count == 0 || frame < options.count; ++frame) {
        if (!wait_for_turn(watch, from_seconds(options.interval), screen)) {
            return {};
        }
        watch.renew();
        if (!screen && !is_interrupted() && !watch.print(json)) {
            return fail("cannot write the output: {}", system_cause());
        }
    }
    return watch.latest() || is_interrupted() ? Result<>{} : failure_of(watch.latest());
}

}  // namespace

Exit watch_top(const TopOptions& options, const std::string& instance, bool json) {
    if (!(options.interval >= shortest_refresh && options.interval <= longest_refresh)) {
        return complain(fmt::format("--interval is from {} to {} seconds", shortest_refresh, longest_refresh),
                        Exit::bad_input);
    }
    Watch watch{instance};
    const Result<> shown = watch.latest() ? show_frames(watch, options, json) : failure_of(watch.latest());
    return shown ? Exit::good : complain(shown.error().message, Exit::failed);
}

}  // namespace isthmus::cli
