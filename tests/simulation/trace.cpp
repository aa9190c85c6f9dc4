#include "tests/simulation/trace.hpp"

#include "cli/decode/text.hpp"
#include "control/log.hpp"
#include "lib/net/ethernet.hpp"
#include "tests/virtual/subnet_manager.hpp"

namespace isthmus::simulation {

bool is_tracing() {
    static const bool is_on = std::getenv("ISTHMUS_TRACE") != nullptr;
    return is_on;
}

void trace(std::string_view line) {
    if (is_tracing()) {
        log::flush();
        fmt::print(stderr, "[{:9.6f}] {}\n", std::chrono::duration<double>{timeline().elapsed()}.count(), line);
    }
}

void trace_frame(NodeId from, std::string_view port, const Frame& frame) {
    if (is_tracing()) {
        const decoder::Captured whole{*frame.bytes, frame.bytes->size()};
        const auto contents = parse_ethernet(whole.bytes).type == EtherType::lab_packet
                                  ? dissect(decoder::Encapsulation::infiniband, whole.after(sizeof(EthernetHeader)))
                                  : dissect(decoder::Encapsulation::ethernet, whole);
        const auto* const packet = std::get_if<decoder::Packet>(&contents);
        trace(fmt::format("node {} sends on {}: {}{}", from, port,
                          frame.tag != 0 ? fmt::format("packet {}, ", frame.tag) : "",
                          packet != nullptr ? to_text(*packet) : fmt::format("{} bytes", frame.bytes->size())));
    }
}

void trace_membership(NodeId from, const Mad& request, const Mad& answer) {
    if (const auto change = is_tracing() ? SubnetManager::describe_change(request) : std::nullopt) {
        trace(fmt::format("the manager {} node {} {}", answer.status.value() == 0 ? "lets" : "does not let", from,
                          *change));
    }
}

void trace_drops(NodeId node, const Machine& machine) {
    static std::map<std::pair<NodeId, Drop>, std::uint64_t> counts;
    for (std::size_t index = 0; is_tracing() && index < drop_count; ++index) {
        const auto reason = static_cast<Drop>(index);
        const std::uint64_t now = machine.dropped(reason);
        if (const std::uint64_t before = std::exchange(counts[{node, reason}], now); now > before) {
            trace(fmt::format("node {} drops {} as {}", node, now - before, name_of(reason)));
        }
    }
}

}  // namespace isthmus::simulation
