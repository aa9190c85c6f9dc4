// `capture`: the gateway's workers fill rings in shared memory, and this writes them out.
#include <fmt/ranges.h>
#include <poll.h>

#include <csignal>

#include "cli/answers.hpp"
#include "cli/capture/expression.hpp"
#include "cli/capture/options.hpp"
#include "cli/capture/recording.hpp"
#include "cli/interruption.hpp"
#include "control/capture/source_text.hpp"
#include "control/management/client.hpp"
#include "control/management/enclosure.hpp"
#include "control/version.hpp"
#include "lib/base/format.hpp"
#include "lib/base/text.hpp"

namespace isthmus::cli {
namespace {

using namespace capture;

/// The capture runs in the gateway for as long as the connection is open.
struct Session {
    Descriptor connection;
    std::unique_ptr<Rings> rings;
};

Exit refuse_terminal() {
    return complain("pcapng is not for a terminal; add -w FILE, or a pipe such as `| tshark -r -`", Exit::bad_input);
}

Json request_for(const char* action, const CaptureOptions& options) {
    return {{"capture", action}, {"layout", layout_version}, {"port", options.port}, {"interface", options.interface}};
}

pcapng::Heading heading_for(const CaptureOptions& options, const std::string& instance, DataLink link_type) {
    const std::string name = options.port + options.interface;
    const std::string source = capture_source_text(options.port, options.interface);
    return {.application = "isthmus " ISTHMUS_VERSION,
            .name = name.empty() ? "drops" : name,
            .description = fmt::format("{} of {}", source, instance),
            .filter = fmt::format("{}", fmt::join(options.filter, " ")),
            .link_type = link_type,
            .snap = options.snap_length != 0 ? options.snap_length : longest_snap};
}

Result<Session> start(const CaptureOptions& options, const std::string& instance, const pcapng::Heading& heading,
                      const Filter& filter) {
    Json request = request_for("start", options);
    request.update({{"link_type", static_cast<unsigned>(heading.link_type)},
                    {"snap_length", heading.snap},
                    {"buffer_size", options.buffer_size},
                    {"direction", options.direction},
                    {"drops", options.only_drops ? "only" : (options.drops ? "also" : "no")},
                    {"filter", filter.to_text()}});
    Result<Descriptor> connection = send_request(instance, request.dump());
    if (!connection) {
        return failure_of(connection);
    }
    const Result<Enclosing> received = receive_enclosing(*connection);
    if (!received || received->text.empty()) {
        return fail("the gateway did not answer: {}", received ? "it closed the connection" : received.error().message);
    }
    const Json answer = Json::parse(received->text);
    if (!answer.contains("capture")) {
        return fail("{}", answer.value("error", "the answer makes no sense"));
    }
    auto rings = Rings::map(received->enclosure, {answer["capture"].at("workers"), options.buffer_size});
    if (!rings) {
        return failure_of(rings);
    }
    return Session{std::move(*connection), std::move(*rings)};
}

/// Fails if it is the gateway that ends it.
Result<> record(Recording& recording, const Output& output, const Descriptor& connection) {
    // A worker makes no system call to wake us, so the rings are polled. Milliseconds:
    constexpr int busy_interval = 1;
    constexpr int idle_interval = 10;
    for (bool was_busy = true; !recording.is_full() && output.failure() == 0;) {
        std::array<pollfd, 2> watched{{{.fd = connection.get(), .events = POLLIN}, {.fd = output.descriptor()}}};
        poll(watched.data(), watched.size(), was_busy ? busy_interval : idle_interval);
        const bool is_last = is_interrupted() || watched[1].revents != 0;
        was_busy = recording.catch_up(Clock::read());
        if (is_last) {
            break;
        }
        if (watched[0].revents != 0 && !recording.is_full()) {
            const std::string text = receive_enclosing(connection).map(&Enclosing::text).value_or("");
            return fail("{}", text.empty() ? "the gateway has stopped" : text.substr(0, text.find('\n')));
        }
    }
    return {};
}

Exit record_and_report(const CaptureOptions& options, const pcapng::Heading& heading, Session session, Output& output,
                       Clock::Reading begun) {
    // The first signal finishes the file. The second ends the process, in case a pipe's reader takes nothing.
    catch_interruptions({SIGINT, SIGTERM}, true);
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    Recording recording{*session.rings, output, heading, {options.count, options.max_size}, begun};
    complain("capturing " + heading.description, Exit::good);
    const Result<> ended = record(recording, output, session.connection);
    session.connection = Descriptor{};
    recording.finish();

    const std::uint64_t written = output.packets_written();
    const std::uint64_t lost = recording.lost();
    complain(fmt::format("{} packet{} captured, {} lost{}", written, written == 1 ? "" : "s", lost,
                         lost == 0 ? "" : " for lack of room; use a filter, --snap-length or --buffer-size"),
             Exit::good);
    // A pipe's reader may leave when it has seen enough.
    if (output.failure() != 0 && output.failure() != EPIPE) {
        return complain(
            fmt::format("cannot write to {}: {}", options.file == "-" ? "standard output" : quote(options.file),
                        system_cause(output.failure())),
            Exit::failed);
    }
    return ended ? Exit::good : complain(ended.error().message, Exit::failed);
}

}  // namespace

Exit capture_packets(const CaptureOptions& options, const std::string& instance) {
    if (options.port.empty() && options.interface.empty() && !options.drops && !options.only_drops) {
        return complain("say what to capture, with --port NAME, --interface NAME or --drops", Exit::bad_input);
    }
    if (options.file == "-" && isatty(STDOUT_FILENO) != 0) {
        return refuse_terminal();
    }
    // Or the connection to the gateway would take its number.
    if (options.file == "-" && !Descriptor{dup(STDOUT_FILENO)}) {
        return complain("cannot write to standard output: " + system_cause(), Exit::failed);
    }
    const Result<Json> source = ask(instance, request_for("describe", options), "capture");
    if (!source) {
        return complain(source.error().message, Exit::failed);
    }
    const pcapng::Heading heading =
        heading_for(options, instance, DataLink{source->at("link_type").get<std::uint16_t>()});
    const Result<Filter> filter = compile(heading.filter, heading.link_type);
    if (!filter) {
        return complain(fmt::format("filter {}: {}", quote(heading.filter), filter.error().message), Exit::bad_input);
    }
    if (const std::size_t least = Recording::empty_size(heading); options.max_size < least) {
        return complain(fmt::format("--max-size is too small: the file has {} bytes without any packet", least),
                        Exit::bad_input);
    }
    // The file is opened last, so that a capture that cannot start leaves an earlier one alone.
    const Clock::Reading begun = Clock::read();
    Result<Session> session = start(options, instance, heading, *filter);
    Result<Output> output = session ? Output::open(options.file) : failure_of(session);
    if (!output) {
        return complain(output.error().message, Exit::failed);
    }
    if (isatty(output->descriptor()) != 0) {
        return refuse_terminal();
    }
    if (source->value("adapter", false)) {
        complain("an adapter hands over only IP and ARP: no transport headers, acknowledgements or MADs", Exit::good);
    }
    return record_and_report(options, heading, std::move(*session), *output, begun);
}

}  // namespace isthmus::cli
