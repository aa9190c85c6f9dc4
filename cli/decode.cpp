#include <fmt/format.h>

#include <cerrno>
#include <iostream>

#include "cli/commands.hpp"
#include "cli/decode/capture_file.hpp"
#include "cli/decode/json.hpp"
#include "cli/decode/tally.hpp"
#include "cli/decode/text.hpp"
#include "lib/base/text.hpp"

namespace isthmus::cli {
namespace {

using namespace decoder;

using Printer = void (*)(std::uint64_t frame_number, const Contents& contents);

void print_text(std::uint64_t frame_number, const Contents& contents) {
    if (const auto* packet = std::get_if<Packet>(&contents)) {
        std::cout << fmt::format("{:5}  {}\n", frame_number, to_text(*packet));
    } else if (const auto* ipoib = std::get_if<IpoibSummary>(&contents)) {
        std::cout << fmt::format("{:5}  {}\n", frame_number, to_string(*ipoib));
    }
}

void print_json(std::uint64_t frame_number, const Contents& contents) {
    const auto* packet = std::get_if<Packet>(&contents);
    if (packet == nullptr) {
        return;
    }
    if (packet->bth != nullptr) {
        std::cout << to_json_line(frame_number, *packet) << '\n';
    } else {
        // It has none of the fields that every object promises, but must not pass in silence.
        std::cerr << fmt::format("frame {}: {}\n", frame_number, to_text(*packet));
    }
}

Result<> print_frames(CaptureFile& capture, Printer print, Tally& tally) {
    while (std::cout) {
        const auto frame = capture.next();
        if (!frame) {
            return failure_of(frame);
        }
        if (!*frame) {
            break;
        }
        const Contents contents = dissect(capture.encapsulation(), **frame);
        tally.add(contents);
        print(tally.frames(), contents);
    }
    return {};
}

Exit refuse(std::string_view file, std::string_view cause) {
    std::cerr << fmt::format("{}: {}\n", printable(file), cause);
    return Exit::bad_input;
}

}  // namespace

Exit decode(const std::string& capture_file, bool json) {
    const std::string name = capture_file == "-" ? "standard input" : capture_file;
    auto capture = CaptureFile::open(capture_file);
    if (!capture) {
        return refuse(name, capture.error().message);
    }
    if (capture->is_live()) {
        std::cout << std::unitbuf;
    }

    Tally tally;
    const Result<> read = print_frames(*capture, json ? print_json : print_text, tally);
    if (!json) {
        std::cout << tally.summary() << '\n';
    }
    if (!std::cout.flush()) {
        return refuse("standard output", system_cause());
    }
    if (!read) {
        return refuse(name, read.error().message);
    }
    return tally.has_bad_crc() ? Exit::failed : Exit::good;
}

}  // namespace isthmus::cli
