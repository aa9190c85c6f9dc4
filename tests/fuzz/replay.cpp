// Runs the seeds and the past findings through their targets, without libFuzzer.
#include <filesystem>
#include <fstream>

#include "control/log.hpp"
#include "tests/fuzz/site.hpp"
#include "tests/fuzz/target.hpp"

namespace isthmus::fuzz {
namespace {

/// A seed that is taken for malformed would leave the fuzzer outside the code that it is meant for.
std::size_t replay(const Target& target, const std::filesystem::path& folder, bool are_seeds) {
    std::error_code none;
    const std::set<std::filesystem::path> files{std::filesystem::directory_iterator{folder / target.name, none}, {}};
    for (const std::filesystem::path& file : files) {
        std::ifstream stream{file, std::ios::binary};
        const Buffer input(std::istreambuf_iterator{stream}, {});
        try {
            require(target.run(input) || !are_seeds, "it is taken for malformed");
            Site::examine();
        } catch (const Violation& violation) {
            throw Violation{fmt::format("{}: {}", file.string(), violation.what())};
        }
    }
    return files.size();
}

}  // namespace
}  // namespace isthmus::fuzz

int main(int count, char** arguments) try {
    using namespace isthmus::fuzz;
    require(count == 2, "usage: fuzz-replay FOLDER_OF_SEEDS");
    isthmus::log::set_level("error");
    prepare_machines();
    for (const Target& target : targets()) {
        const std::size_t seeds = replay(target, arguments[1], true);
        require(seeds != 0, "{} has no seeds", target.name);
        const std::size_t findings = replay(target, ISTHMUS_SOURCE_DIR "/tests/fuzz/findings", false);
        fmt::print("{}: seeds {}, findings {}\n", target.name, seeds, findings);
    }
    return 0;
} catch (const std::exception& failure) {
    std::fprintf(stderr, "%s\n", failure.what());
    return 1;
}
