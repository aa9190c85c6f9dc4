#include <iostream>

#include "cli/commands.hpp"
#include "cli/load_config.hpp"
#include "control/config/load.hpp"
#include "lib/base/text.hpp"

namespace isthmus::cli {

Exit check(const std::string& config_file, bool print) {
    const auto loaded = load_config(config_file);
    if (!loaded) {
        return Exit::bad_input;
    }
    if (print) {
        config::print_json(std::cout, *loaded);
    } else {
        std::cout << printable(config_file) << ": ok\n";
    }
    return std::cout.flush() ? Exit::good : complain("cannot write to standard output", Exit::failed);
}

}  // namespace isthmus::cli
