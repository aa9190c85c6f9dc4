#include <CLI/CLI.hpp>

#include "cli/commands.hpp"

int main(int argc, char** argv) {
    using namespace isthmus::cli;
    CLI::App app{"An IP gateway between Ethernet and RDMA fabrics", "isthmus"};
    app.set_version_flag("--version", "isthmus " ISTHMUS_VERSION);
    app.require_subcommand(1);

    Exit status = Exit::good;

    std::string capture_file;
    bool json = false;
    CLI::App* decode_command = app.add_subcommand("decode", "Decode a capture and verify each packet's ICRC");
    decode_command->add_option("FILE", capture_file, "A pcap or pcapng file, or - for standard input")->required();
    decode_command->add_flag("--json", json, "Write one JSON object a line for each transport packet");
    decode_command->callback([&] { status = decode(capture_file, json); });

    std::string config_file;
    bool print = false;
    CLI::App* check_command = app.add_subcommand("check", "Check a configuration; needs no privilege or device");
    check_command->add_option("-c,--config", config_file, "The configuration file")->required()->type_name("FILE");
    check_command->add_flag("--print", print, "Write the effective configuration as JSON");
    check_command->callback([&] { status = check(config_file, print); });

    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        status = app.exit(error) == 0 ? Exit::good : Exit::bad_input;
    }
    return static_cast<int>(status);
}
