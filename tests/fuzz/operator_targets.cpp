// What operators give the product: configurations, requests and capture files.
#include <sstream>

#include "cli/decode/capture_file.hpp"
#include "cli/decode/json.hpp"
#include "cli/decode/tally.hpp"
#include "cli/decode/text.hpp"
#include "control/config/load.hpp"
#include "tests/fuzz/mending.hpp"
#include "tests/fuzz/site.hpp"
#include "tests/fuzz/target.hpp"
#include "tests/virtual/frames.hpp"

namespace isthmus::fuzz {
namespace {

config::Loaded load_bytes(Bytes text) {
    return config::load_text(as_text(text), "fuzz.yaml", {}, {.workers = {1}});
}

std::string as_json(const config::Config& config) {
    std::ostringstream text;
    config::print_json(text, config);
    return text.str();
}

/// These open real sockets and devices.
bool touches_the_machine(const config::Config& config) {
    return config.metrics ||
           std::ranges::any_of(config.vrfs, [](const auto& vrf) { return vrf.kernel_table.has_value(); }) ||
           std::ranges::any_of(config.interfaces, [](const auto& each) { return !each.host_interface.empty(); }) ||
           std::ranges::count(config.ports, config::PortType::verbs, &config::Port::type) != 0;
}

void describe_frame(const decoder::Contents& contents, decoder::Tally& tally) {
    tally.add(contents);
    if (const auto* packet = std::get_if<decoder::Packet>(&contents)) {
        require(!to_text(*packet).empty(), "a packet has no text");
        require(packet->bth == nullptr || to_json_line(tally.frames(), *packet).starts_with('{'),
                "a packet has no JSON");
    } else if (const auto* summary = std::get_if<decoder::IpoibSummary>(&contents)) {
        require(!to_string(*summary).empty(), "a message has no text");
    }
}

}  // namespace

/// The input is a file. It gets errors, or its printed form reads back as the same.
bool fuzz_configuration(Bytes input) {
    config::Loaded loaded = load_bytes(input);
    require(loaded.config.has_value() == loaded.errors.empty(), "a file is refused without a cause, or taken with one");
    for (const config::Diagnostic& error : loaded.errors) {
        require(config::describe("fuzz.yaml", error).find('\n') == std::string::npos, "an error has several lines");
    }
    if (!loaded.config) {
        return false;
    }
    const std::string printed = as_json(*loaded.config);
    const config::Loaded again = load_bytes(as_bytes(printed));
    require(again.config.has_value(), "its printed form is refused: {}", again.config ? "" : again.errors[0].message);
    require(as_json(*again.config) == printed, "its printed form reads differently: {}", printed);
    draw_blueprint(*loaded.config, std::vector(loaded.config->ports.size(), Buffer{2, 0, 0, 0, 0, 1}));
    return true;
}

/// The input follows the ports of site.yaml, and the running gateway is changed to that.
bool fuzz_reload(Bytes input) {
    const std::string& whole = Site::configuration();
    const std::string text = whole.substr(0, whole.find("\ninterfaces:") + 1).append(input.begin(), input.end());
    const config::Loaded loaded = load_bytes(as_bytes(text));
    if (!loaded.config || touches_the_machine(*loaded.config)) {
        return false;
    }
    bool is_applied = false;
    constexpr std::uint8_t with_a_long_pause = 0x0c;
    Site::play({&with_a_long_pause, 1}, [&](Site& site, Step& /*step*/) {
        site.is_reconfigured = true;
        is_applied = site.machine.reload(text).empty();
        site.send_udp("198.18.4.9", 1400);
    });
    return is_applied;
}

/// Each step is a request. With choice 1 a packet is forwarded after it, for a capture to see. With 2 the member
/// that names the last run of rping is put at its end.
bool fuzz_management(Bytes input) {
    bool is_sound = true;
    std::string run;
    Site::play(input, [&](Site& site, Step& step) {
        if (step.choice == 2) {
            step.bytes.insert(step.bytes.end(), run.begin(), run.end());
        }
        const std::string answer = site.ask(step.bytes);
        is_sound &= !answer.starts_with(R"({"error")");
        if (const std::size_t start = answer.find(R"("run":)"); start != std::string::npos) {
            run = answer.substr(start, answer.find('}') + 1 - start);
        }
        if (step.choice == 1) {
            site.send_udp("198.18.4.2", 200);
            site.send_udp("198.19.0.1", 200);
        }
    });
    return is_sound;
}

/// The input is a capture file. Each Ethernet frame is also decoded with its ICRC mended.
bool fuzz_decode(Bytes input) {
    auto capture = decoder::CaptureFile::open(as_file(input));
    decoder::Tally tally;
    while (capture) {
        const auto frame = capture->next();
        if (!frame || !*frame) {
            return frame && !tally.summary().empty() && !tally.has_bad_crc();
        }
        Buffer bytes((*frame)->bytes.begin(), (*frame)->bytes.end());  // libpcap's buffer would hide a read beyond it
        describe_frame(dissect(capture->encapsulation(), {bytes, (*frame)->wire_size}), tally);
        if (capture->encapsulation() == decoder::Encapsulation::ethernet) {
            mend_frame(bytes, true);
            describe_frame(dissect(capture->encapsulation(), {bytes, (*frame)->wire_size}), tally);
        }
    }
    return false;
}

}  // namespace isthmus::fuzz
