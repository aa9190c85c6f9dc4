#include "control/reload/reloader.hpp"

#include <malloc.h>

#include <algorithm>
#include <filesystem>

#include "control/adapter_probe.hpp"
#include "control/config/load.hpp"
#include "control/gateway.hpp"
#include "control/log.hpp"
#include "control/reload/restarts.hpp"

namespace isthmus {
namespace {

using Outcome = ReloadReport::Outcome;

constexpr std::size_t most_logged = 20;

std::vector<std::string> describe_first(const std::string& file, const std::vector<config::Diagnostic>& diagnostics) {
    std::vector<std::string> lines;
    for (const auto& diagnostic : diagnostics | std::views::take(ReloadReport::most_listed)) {
        lines.push_back(config::describe(file, diagnostic));
    }
    if (diagnostics.size() > lines.size()) {
        lines.push_back(fmt::format("{}: there are more; `isthmus check` lists them", file));
    }
    return lines;
}

/// An adapter that is out of service is taken to be as it was, so that the rest can still be changed.
std::optional<config::AdapterFacts> probe_again(const config::Config& running, const AdapterName& name) {
    if (auto facts = probe_adapter(name)) {
        return facts;
    }
    const auto port = std::ranges::find(running.ports, name, &config::Port::adapter);
    if (port == running.ports.end() || !port->link_layer) {
        return std::nullopt;
    }
    return config::AdapterFacts{name, *port->link_layer, port->mtu};
}

void log_report(const ReloadReport& report) {
    for (const std::string& warning : report.warnings | std::views::take(most_logged)) {
        log::warning("reload: {}", warning);
    }
    for (const std::string& error : report.errors | std::views::take(most_logged)) {
        log::error("reload: {}", error);
    }
    for (const ReloadReport::Change& change : report.changes | std::views::take(most_logged)) {
        log::info("reload: {} {} {}", change.action, change.kind, change.subject);
    }
    if (report.outcome == Outcome::applied) {
        log::info("reloaded: changes {}", report.change_count);
    } else {
        log::error("not reloaded: the configuration stays as it was");
    }
}

}  // namespace

Reloader::Reloader(EventLoop& loop, Gateway& gateway, config::Cpus default_cpus)
    : gateway_(gateway),
      default_cpus_(std::move(default_cpus)),
      port_identities_(identities_of(gateway.ports())),
      slice_timer_(loop, [this] { change_routes(); }),
      reader_(loop, 1) {}

void Reloader::request(bool dry_run, Answer answer) {
    auto round = std::ranges::find(waiting_, dry_run, &Round::dry_run);
    if (round == waiting_.end()) {
        round = waiting_.insert(round, {dry_run});
    }
    if (answer) {
        round->answers.push_back(std::move(answer));
    }
    begin_next();
}

void Reloader::begin_next() {
    if (current_ || waiting_.empty()) {
        return;
    }
    current_ = std::move(waiting_.front());
    waiting_.pop_front();
    if (!current_->dry_run) {
        on_begin();
    }
    reader_.submit([this] { return [this, reading = std::make_shared<Reading>(read())] { on_read(reading); }; });
}

Reloader::Reading Reloader::read() const {
    const config::Config& running = gateway_.config();
    Reading reading{.report = {.outcome = Outcome::invalid}};
    if (std::error_code unknown; std::filesystem::is_other(running.file, unknown)) {
        reading.report.errors = {running.file + ": only a regular file can be read again; restart with one"};
        return reading;
    }
    config::Loaded loaded =
        config::load_file(running.file, std::bind_front(probe_again, std::cref(running)), default_cpus_);
    reading.report.errors = describe_first(running.file, loaded.errors);
    reading.report.warnings = describe_first(running.file, loaded.warnings);
    if (!loaded.config) {
        return reading;
    }
    std::vector<PortRoom> rooms;
    std::ranges::transform(gateway_.ports(), std::back_inserter(rooms), &OpenPort::room);
    reading.report.outcome = Outcome::refused;
    reading.report.errors = fit_to_running(*loaded.config, running, rooms);
    if (reading.report.errors.empty()) {
        reading.blueprint = draw_blueprint(*loaded.config, port_identities_);
        gateway_.network().roles().read_ahead(*loaded.config);
        reading.config = std::move(loaded.config);
    }
    return reading;
}

void Reloader::on_read(std::shared_ptr<Reading> reading) {
    reading_ = std::move(reading);
    auto& [config, blueprint, report, plan] = *reading_;
    const bool dry_run = current_->dry_run;
    if (config) {
        if (auto made = gateway_.reload(std::move(*config), blueprint, dry_run, report)) {
            report.outcome = dry_run ? Outcome::planned : Outcome::applied;
            plan.emplace(std::move(*made));
        } else {
            report.errors.push_back(made.error().message);
        }
    }
    change_routes();
}

void Reloader::change_routes() {
    if (reading_->report.outcome == Outcome::applied && gateway_.network().change_routes(*reading_->plan)) {
        slice_timer_.fire_in({});
    } else {
        finish();
    }
}

void Reloader::finish() {
    const auto [dry_run, answers] = *std::exchange(current_, std::nullopt);
    const ReloadReport& report = reading_->report;
    if (!dry_run) {
        counts_.last_has_failed = report.outcome != Outcome::applied;
        ++(counts_.last_has_failed ? counts_.failed : counts_.applied);
        log_report(report);
        on_end();
    }
    for (const Answer& answer : answers) {
        answer(report);
    }
    // Giving back what a large file took is slow too, and the allocator would keep it.
    reader_.submit([routes = std::move(std::exchange(reading_, nullptr)->blueprint.routes)]() mutable {
        routes = std::vector<Blueprint::Route>{};
        malloc_trim(0);
        return [] {};
    });
    begin_next();
}

}  // namespace isthmus
