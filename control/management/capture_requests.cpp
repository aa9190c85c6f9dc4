#include "control/management/capture_requests.hpp"

#include "control/capture/capture_service.hpp"
#include "control/management/enclosure.hpp"
#include "control/management/request_fields.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

using capture::Tap;

Result<CaptureService::Source> source_in(const Row& request) {
    if (number_in<unsigned>(request, "layout") != capture::layout_version) {
        return fail("this command and the gateway are of different versions; restart the gateway to capture");
    }
    CaptureService::Source source{text_in(request, "port"), text_in(request, "interface")};
    if (!source.port.empty() && !source.interface.empty()) {
        return fail("a capture is of a port or of an interface, and not of both");
    }
    return source;
}

Result<CaptureService::Order> order_in(const Row& request, const CaptureService::Source& source) {
    const auto link_type = number_in<std::uint16_t>(request, "link_type");
    const auto snap = number_in<std::uint32_t>(request, "snap_length", 1, capture::longest_snap);
    const auto buffer_size =
        number_in<std::size_t>(request, "buffer_size", capture::smallest_buffer, capture::largest_buffer);
    const std::string direction = text_in(request, "direction");
    const std::string drops = text_in(request, "drops");
    if (!link_type || !snap || !buffer_size || (direction != "in" && direction != "out" && direction != "inout") ||
        (drops != "no" && drops != "also" && drops != "only")) {
        return fail("the request needs a direction and drops, and a link_type, snap_length and buffer_size in range");
    }
    Result<capture::Filter> filter = capture::Filter::parse(text_in(request, "filter"));
    if (!filter) {
        return fail("the filter is refused: {}", filter.error().message);
    }
    Tap tap{.point = {.link_type = capture::DataLink{*link_type}},
            .wants_traffic = drops != "only",
            .wants_drops = drops != "no",
            .snap = *snap,
            .filter = std::move(*filter)};
    if (direction != "inout") {
        tap.direction = direction == "in" ? capture::Direction::in : capture::Direction::out;
    }
    return CaptureService::Order{source, std::move(tap), *buffer_size};
}

}  // namespace

void answer_capture(CaptureService& service, std::size_t workers, const Row& request, const Reply& reply) {
    const std::string action = text_in(request, "capture");
    const Result<CaptureService::Source> source =
        action == "describe" || action == "start" ? source_in(request) : fail("{}", unknown_request);
    if (!source) {
        reply(to_text("capture", failure_of(source)));
    } else if (action == "describe") {
        reply(to_text("capture", service.locate(*source).map([&](const Tap::Point& point) {
            return Row{{"link_type", static_cast<unsigned>(point.link_type)},
                       {"adapter", point.scope == Tap::Scope::adapter}};
        })));
    } else if (Result<CaptureService::Order> order = order_in(request, *source); !order) {
        reply(to_text("capture", failure_of(order)));
    } else if (Descriptor connection = reply.take_connection()) {
        service.start(std::move(*order), std::move(connection),
                      [workers](const Descriptor& to, const Result<Descriptor>& memory) {
                          const Result<Row> answer =
                              memory.map([&](const Descriptor&) { return Row{{"workers", workers}}; });
                          send_enclosing(to, to_text("capture", answer) + '\n', memory ? &*memory : nullptr);
                      });
    }
}

}  // namespace isthmus
