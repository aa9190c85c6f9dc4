#include <CLI/CLI.hpp>

#include "cli/commands.hpp"

int main(int argc, char** argv) {
    using namespace isthmus::cli;
    CLI::App app{"An IP gateway between Ethernet and RDMA fabrics", "isthmus"};
    app.set_version_flag("--version", "isthmus " ISTHMUS_VERSION);
    app.require_subcommand(1);

    Exit status = Exit::good;

    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        status = app.exit(error) == 0 ? Exit::good : Exit::bad_input;
    }
    return static_cast<int>(status);
}
