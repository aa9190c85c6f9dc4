#include <CLI/CLI.hpp>

#include "cli/capture/options.hpp"
#include "cli/commands.hpp"
#include "cli/probe_commands.hpp"
#include "control/management/requests.hpp"
#include "control/version.hpp"
#include "lib/base/text.hpp"
#include "lib/rping/protocol.hpp"

namespace isthmus::cli {

Exit complain(const std::string& message, Exit status) {
    std::cerr << "isthmus: " << printable(message) << '\n';
    return status;
}

namespace {

void add_rping_options(CLI::App& command, RpingOptions& options) {
    command.add_option("ADDRESS", options.address, "The server's IP address on the fabric")->required();
    command.add_option("--port", options.port, "The roce port to go through")->required()->type_name("NAME");
    command.add_option("--gid", options.entry, "The GID entry (default: the one that reaches the address)")
        ->type_name("ENTRY");
    const auto add_number = [&](const char* names, auto& number, std::int64_t least, std::int64_t most,
                                const char* meaning) {
        command.add_option(names, number, meaning)->check(CLI::Range(least, most))->capture_default_str();
    };
    add_number("-p,--service-port", options.service_port, 1, UINT16_MAX, "The server's port number");
    add_number("-C,--count", options.count, 0, UINT32_MAX, "Iterations; 0 goes on until interrupted");
    add_number("-S,--size", options.size, 1, rping::largest_size, "Bytes to read and write in each");
    add_number("-W,--timeout", options.timeout, 1, UINT16_MAX, "Seconds to wait for each step");
}

void add_capture_options(CLI::App& command, CaptureOptions& options) {
    // CLI11 would take a negative number for a large one.
    const CLI::Range positive{std::int64_t{1}, std::int64_t{INT64_MAX}, "POSITIVE"};
    const CLI::Validator named{[](const std::string& name) { return name.empty() ? "the name is empty" : ""; }, ""};
    const auto add_size = [&](const char* name, auto& size, const char* meaning) {
        return command.add_option(name, size, meaning)
            ->transform(CLI::AsSizeValue(false).description(""))
            ->type_name("BYTES");
    };
    command.add_option("FILTER", options.filter, "An expression as for tcpdump");
    CLI::Option* port =
        command.add_option("--port", options.port, "Capture this port's frames")->type_name("NAME")->check(named);
    command.add_option("-i,--interface", options.interface, "Capture this interface's IP and ARP packets")
        ->type_name("NAME")
        ->check(named)
        ->excludes(port);
    command.add_flag("--drops", options.drops,
                     "Add dropped packets with their reasons; alone, those of the whole gateway");
    command.add_flag("--only-drops", options.only_drops, "The same, without the other packets");
    command.add_option("-w,--write", options.file, "Write to this file (default: standard output)")->type_name("FILE");
    command.add_option("-Q,--direction", options.direction, "Which way")
        ->check(CLI::IsMember({"in", "out", "inout"}))
        ->capture_default_str();
    command.add_option("-c,--count", options.count, "Stop after this many packets")->check(positive);
    add_size("--max-size", options.max_size, "Stop before the output exceeds this size, such as 100M")->check(positive);
    command.add_option("-s,--snap-length", options.snap_length, "Keep this many bytes of each packet (default: all)")
        ->check(CLI::Range(std::int64_t{0}, std::int64_t{capture::longest_snap}));
    add_size("--buffer-size", options.buffer_size, "Room for packets that are not yet written (default: 16M)")
        ->check(CLI::Range(capture::smallest_buffer, capture::largest_buffer));
}

void add_packet_options(CLI::App& command, PacketOptions& options) {
    command.add_option("ADDRESS", options.address, "The destination; a link-local one may end in %INTERFACE")
        ->required();
    command.add_option("--vrf", options.vrf, "The VRF (default: the interface's, or default)")->type_name("NAME");
    command.add_option("-I,--interface", options.interface, "Leave by this interface, whichever route is best")
        ->type_name("NAME");
    command.add_option("--source", options.source, "The source address")->type_name("ADDRESS");
    command.add_option("--size", options.size, "Of the whole IP packet (default: 84, or 104 in IPv6)")
        ->type_name("BYTES");
    command.add_flag("--dont-fragment", options.dont_fragment, "Forbid fragmentation");
}

void add_ping_options(CLI::App& command, PingOptions& options) {
    add_packet_options(command, options.packet);
    CLI::Option* count =
        command.add_option("-c,--count", options.count, "Probes; 0 goes on until interrupted")->capture_default_str();
    command.add_option("-i,--interval", options.interval, "From one probe to the next (default: 1, or 0 in a sweep)")
        ->type_name("SECONDS");
    command.add_option("-W,--timeout", options.timeout, "How long to wait for each reply")
        ->type_name("SECONDS")
        ->capture_default_str();
    command.add_flag("--sweep", options.sweep, "Find the largest packet that passes, up to --size or 65535")
        ->excludes(count);
}

void add_explain_options(CLI::App& command, ExplainOptions& options) {
    add_packet_options(command, options.packet);
    CLI::Option* from =
        command.add_option("--from", options.from, "The interface it arrives on (default: it is the gateway's own)")
            ->type_name("NAME")
            ->excludes("--interface");
    command.add_option("--ttl", options.ttl, "Its TTL or hop limit on arrival")
        ->check(CLI::Range(0, 255))
        ->needs(from)
        ->capture_default_str();
    CLI::Option* protocol =
        command.add_option("--protocol", options.protocol, "With --source and the ports, chooses among next hops")
            ->check(CLI::IsMember({"icmp", "tcp", "udp", "sctp", "ospf"}));
    command.add_option("--source-port", options.source_port, "Of TCP, UDP or SCTP")->needs(protocol);
    command.add_option("--destination-port", options.destination_port, "Of TCP, UDP or SCTP")->needs(protocol);
}

void add_top_options(CLI::App& command, TopOptions& options) {
    command.add_option("-i,--interval", options.interval, "From one frame to the next")
        ->type_name("SECONDS")
        ->capture_default_str();
    command.add_option("-c,--count", options.count, "Print so many plain frames; 0 goes on until interrupted")
        ->capture_default_str();
}

Exit dispatch(int argc, char** argv) {
    CLI::App app{"An IP gateway between Ethernet and RDMA fabrics", "isthmus"};
    app.set_version_flag("--version", "isthmus " ISTHMUS_VERSION);
    app.require_subcommand(1);

    Exit status = Exit::good;
    std::string file;
    bool json = false;
    const auto add_config_option = [&](CLI::App* command) {
        command->add_option("-c,--config", file, "The configuration file")->required()->type_name("FILE");
    };

    std::string instance = "isthmus";
    const auto add_instance_option = [&](CLI::App* command) {
        command->add_option("--instance", instance, "The gateway's name")->type_name("NAME")->capture_default_str();
    };

    std::string log_level = "info";
    CLI::App* run_command = app.add_subcommand("run", "Run a gateway in the foreground, until SIGTERM");
    add_config_option(run_command);
    run_command->add_option("--log-level", log_level, "debug includes DPDK's own messages")
        ->check(CLI::IsMember({"debug", "info", "warning", "error"}))
        ->capture_default_str();
    std::string required_name;
    run_command->add_option("--instance", required_name, "Refuse a file with another name")->type_name("NAME");
    run_command->callback([&] { status = run(file, required_name, log_level); });

    CLI::App* check_command = app.add_subcommand("check", "Check a configuration; needs no privilege or device");
    add_config_option(check_command);
    check_command->add_flag("--print", json, "Write the effective configuration as JSON");
    check_command->callback([&] { status = check(file, json); });

    bool dry_run = false;
    CLI::App* reload_command =
        app.add_subcommand("reload", "Make a running gateway read its file again, and apply the difference");
    reload_command->add_flag("--dry-run", dry_run, "Print the plan, and change nothing");
    add_instance_option(reload_command);
    reload_command->add_flag("--json", json, "Write JSON");
    reload_command->callback([&] { status = reload(dry_run, instance, json); });

    bool undo = false;
    CLI::App* drain_command = app.add_subcommand("drain", "Hand the virtual addresses to the other gateway, and wait");
    drain_command->add_flag("--undo", undo, "Take part in failover again");
    add_instance_option(drain_command);
    drain_command->add_flag("--json", json, "Write JSON");
    drain_command->callback([&] { status = drain(undo, instance, json); });

    bool suggest = false;
    CLI::App* doctor_command = app.add_subcommand("doctor", "List this machine's devices, and check its set-up");
    CLI::Option* doctor_file =
        doctor_command->add_option("-c,--config", file, "Check this configuration against it")->type_name("FILE");
    CLI::Option* doctor_json = doctor_command->add_flag("--json", json, "Write JSON");
    doctor_command->add_flag("--suggest", suggest, "Write a starting configuration instead")
        ->excludes(doctor_file, doctor_json);
    doctor_command->callback(
        [&] { status = doctor(doctor_file->empty() ? std::nullopt : std::optional{file}, suggest, json); });

    std::string topic;

    CLI::App* show_command = app.add_subcommand("show", "Show a running gateway's tables and counters");
    show_command->add_option("TOPIC", topic, "What to show")->required()->check(CLI::IsMember(show_topics()));
    add_instance_option(show_command);
    show_command->add_flag("--json", json, "Write JSON");
    show_command->callback([&] { status = show(topic, instance, json); });

    TopOptions view;
    CLI::App* top_command = app.add_subcommand("top", "Watch a running gateway's rates, drops and workers");
    add_top_options(*top_command, view);
    add_instance_option(top_command);
    top_command->add_flag("--json", json, "Write one JSON object a line for each frame");
    top_command->callback([&] { status = watch_top(view, instance, json); });

    PingOptions echo;
    CLI::App* ping_command = app.add_subcommand("ping", "Send echo requests from the gateway, or find a size limit");
    add_ping_options(*ping_command, echo);
    add_instance_option(ping_command);
    ping_command->add_flag("--json", json, "Write JSON");
    ping_command->callback([&] { status = probe_with_ping(echo, instance, json); });

    ExplainOptions imagined;
    CLI::App* explain_command = app.add_subcommand("explain", "Tell which way a packet would take, or why none");
    add_explain_options(*explain_command, imagined);
    add_instance_option(explain_command);
    explain_command->add_flag("--json", json, "Write JSON");
    explain_command->callback([&] { status = explain(imagined, instance, json); });

    QueryOptions asked;
    CLI::App* query_command = app.add_subcommand("query", "Ask a port, or its subnet administrator");
    query_command->add_option("KIND", asked.kind, "What to ask for")
        ->required()
        ->check(CLI::IsMember({"path", "group", "port"}));
    query_command->add_option(
        "TARGET", asked.target,
        "A GID for path (default: the port's own); an MGID or IP group for group (default: broadcast)");
    query_command->add_option("--port", asked.port, "The port to ask through")->required()->type_name("NAME");
    query_command->add_option("--pkey", asked.pkey, "The partition (default: that of the port's first interface)")
        ->check(CLI::Range(1, 0xffff));
    add_instance_option(query_command);
    query_command->add_flag("--json", json, "Write JSON");
    query_command->callback([&] { status = query(asked, instance, json); });

    MulticastOptions change;
    CLI::App* multicast_command = app.add_subcommand("multicast", "Subscribe an interface to an IP group, or end that");
    multicast_command->add_option("ACTION", change.action, "What to do")
        ->required()
        ->check(CLI::IsMember({"join", "leave"}));
    multicast_command->add_option("GROUP", change.group, "An IPv4 or IPv6 multicast address")->required();
    multicast_command->add_option("--interface", change.interface, "The interface")->required()->type_name("NAME");
    add_instance_option(multicast_command);
    multicast_command->callback([&] { status = multicast(change, instance); });

    RpingOptions probe{.service_port = rping::default_port};
    CLI::App* rping_command = app.add_subcommand("rping", "Probe a RoCE node that runs an rping server");
    add_rping_options(*rping_command, probe);
    add_instance_option(rping_command);
    rping_command->add_flag("--json", json, "Write JSON");
    rping_command->callback([&] { status = probe_with_rping(probe, instance, json); });

    CaptureOptions wanted;
    CLI::App* capture_command = app.add_subcommand("capture", "Write a port's or an interface's packets as pcapng");
    add_capture_options(*capture_command, wanted);
    add_instance_option(capture_command);
    capture_command->callback([&] { status = capture_packets(wanted, instance); });

    CLI::App* decode_command = app.add_subcommand("decode", "Decode a capture and verify each packet's ICRC");
    decode_command->add_option("FILE", file, "A pcap or pcapng file, or - for standard input")->required();
    decode_command->add_flag("--json", json, "Write one JSON object a line for each transport packet");
    decode_command->callback([&] { status = decode(file, json); });

    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? Exit::good : Exit::bad_input;
    }
    return status;
}

}  // namespace
}  // namespace isthmus::cli

int main(int argc, char** argv) {
    using namespace isthmus::cli;
    try {
        return static_cast<int>(dispatch(argc, argv));
    } catch (const std::exception& error) {
        return static_cast<int>(complain(error.what(), Exit::failed));
    }
}
