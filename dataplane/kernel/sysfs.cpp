#include "dataplane/kernel/sysfs.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <sstream>

namespace isthmus::kernel {
namespace {

std::optional<unsigned> parse_number(std::string_view text) {
    const bool is_hexadecimal = text.starts_with("0x");
    text.remove_prefix(is_hexadecimal ? 2 : 0);
    unsigned number = 0;
    const auto parsed = std::from_chars(text.begin(), text.end(), number, is_hexadecimal ? 16 : 10);
    return parsed.ec == std::errc{} ? std::optional{number} : std::nullopt;
}

}  // namespace

std::string read_line(const std::filesystem::path& file) {
    std::string line;
    std::getline(std::ifstream{file}, line);
    return line;
}

std::optional<unsigned> read_number(const std::filesystem::path& file) {
    return parse_number(read_line(file));
}

std::vector<unsigned> read_list(const std::filesystem::path& file) {
    constexpr unsigned most_cpus = 8192;  // that Linux can be built for
    std::vector<unsigned> numbers;
    std::istringstream ranges{read_line(file)};
    for (std::string range; std::getline(ranges, range, ',');) {
        const auto first = parse_number(range);
        const auto last = parse_number(range.substr(range.find('-') + 1));
        for (unsigned number = first.value_or(most_cpus); number <= last && number < most_cpus; ++number) {
            numbers.push_back(number);
        }
    }
    return numbers;
}

std::string read_link(const std::filesystem::path& link) {
    std::error_code none;
    return std::filesystem::read_symlink(link, none).filename();
}

std::vector<std::string> names_in(const std::filesystem::path& folder) {
    std::vector<std::string> names;
    std::error_code gone;
    for (std::filesystem::directory_iterator entry{folder, gone}; entry != end(entry); entry.increment(gone)) {
        names.push_back(entry->path().filename());
    }
    std::ranges::sort(names);
    return names;
}

std::vector<AdapterName> rdma_ports_in(const std::filesystem::path& folder) {
    std::vector<AdapterName> ports;
    for (const std::string& device : names_in(folder)) {
        for (const std::string& port : names_in(folder / device / "ports")) {
            if (const auto number = parse_number(port)) {
                ports.push_back({device, static_cast<std::uint8_t>(*number)});
            }
        }
    }
    return ports;
}

}  // namespace isthmus::kernel
