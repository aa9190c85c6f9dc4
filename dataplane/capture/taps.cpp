#include "dataplane/capture/taps.hpp"

#include <fmt/format.h>
#include <rte_cycles.h>

#include <algorithm>

#include "dataplane/dataplane.hpp"
#include "dataplane/worker/worker.hpp"

namespace isthmus::capture {
namespace {

using Comment = std::array<char, 256>;

Sighting sighting_of(const Packet& packet, Direction direction) {
    return Sighting::of_packet(packet.mbuf, static_cast<std::uint16_t>(packet.interface), packet.type, direction);
}

/// Empty for a place that is newer than `places`.
std::string_view name_in(const Places& places, const Sighting& at) {
    if (at.layer == Layer::frame) {
        return at.place < places.devices.size() ? places.devices[at.place] : std::string_view{};
    }
    return at.place < places.interfaces.size() ? places.interfaces[at.place].name : std::string_view{};
}

std::string_view describe(Comment& room, Drop reason, const Sighting& at, const Places& places) {
    const std::string_view place = at.direction == Direction::unknown ? "" : name_in(places, at);
    const auto written = place.empty() ? fmt::format_to_n(room.data(), room.size(), "dropped: {}", name_of(reason))
                                       : fmt::format_to_n(room.data(), room.size(), "dropped: {} ({} on {} {})",
                                                          name_of(reason), at.direction == Direction::in ? "in" : "out",
                                                          at.layer == Layer::frame ? "port" : "interface", place);
    return {room.data(), written.out};
}

}  // namespace

/// For the packets of one call, which share a time stamp.
struct Taps::Recorder {
    explicit Recorder(std::size_t index) : ring(index) {}

    std::optional<Pieces> select(const Tap& tap, const Sighting& sighting) {
        if (tap.direction && tap.direction != sighting.direction) {
            return std::nullopt;
        }
        const auto packet = view.show(sighting, tap.point.link_type);
        return packet && tap.filter.accepts(*packet) ? packet : std::nullopt;
    }
    void write(const Tap& tap, const Sighting& sighting, const Pieces& packet, std::string_view comment = {}) const {
        (*tap.rings)[ring].write(stamp, sighting.direction, packet, tap.snap, comment);
    }

    std::size_t ring;
    std::uint64_t stamp = rte_rdtsc();
    View view;
};

Taps::Taps(std::vector<Tap> taps, Places places, std::optional<Notes> notes)
    : taps_(std::move(taps)), places_(std::move(places)), notes_(notes) {}

bool Taps::is_at(const Tap& tap, const Sighting& sighting) const {
    switch (tap.point.scope) {
    case Tap::Scope::device:
        return sighting.layer == Layer::frame && sighting.place == tap.point.place;
    case Tap::Scope::interface:
        return sighting.layer == Layer::packet && sighting.place == tap.point.place;
    case Tap::Scope::adapter:
        return sighting.layer == Layer::packet && sighting.place < places_.interfaces.size() &&
               places_.interfaces[sighting.place].port == tap.point.place;
    case Tap::Scope::gateway:
        break;
    }
    return false;
}

void Taps::pass(Recorder& recorder, rte_mbuf* mbuf, const Sighting& sighting) const {
    if (notes_) {
        notes_->note(mbuf, sighting);
    }
    for (const Tap& tap : taps_) {
        if (const auto packet =
                tap.wants_traffic && is_at(tap, sighting) ? recorder.select(tap, sighting) : std::nullopt) {
            recorder.write(tap, sighting, *packet);
        }
    }
}

void Taps::on_frames(std::size_t ring, std::uint16_t device, Direction direction,
                     std::span<rte_mbuf* const> frames) const {
    Recorder recorder{ring};
    for (rte_mbuf* frame : frames) {
        pass(recorder, frame, Sighting::of_frame(frame, device, direction));
    }
}

void Taps::on_arriving(std::size_t ring, std::span<const Packet> packets) const {
    Recorder recorder{ring};
    for (const Packet& packet : packets) {
        pass(recorder, packet.mbuf, sighting_of(packet, Direction::in));
    }
}

void Taps::on_leaving(std::size_t ring, std::span<const Outbound> packets) const {
    Recorder recorder{ring};
    for (const auto& [mbuf, endpoint, type] : packets) {
        pass(recorder, mbuf,
             sighting_of({.mbuf = mbuf, .interface = endpoint->interface, .type = type}, Direction::out));
    }
}

void Taps::on_drop(std::size_t ring, const rte_mbuf* mbuf, Drop reason) const {
    if (!notes_ || mbuf == nullptr) {
        return;
    }
    const std::optional<Sighting> frame = notes_->recall(mbuf, Layer::frame);
    const std::optional<Sighting> packet = notes_->recall(mbuf, Layer::packet);
    const Sighting anywhere = packet.value_or(frame.value_or(Sighting::of_packet(mbuf, 0, {}, Direction::unknown)));
    Recorder recorder{ring};
    for (const Tap& tap : taps_) {
        const Sighting* const sighting = tap.point.scope == Tap::Scope::gateway ? &anywhere
                                         : frame && is_at(tap, *frame)          ? &*frame
                                         : packet && is_at(tap, *packet)        ? &*packet
                                                                                : nullptr;
        if (const auto shown =
                tap.wants_drops && sighting != nullptr ? recorder.select(tap, *sighting) : std::nullopt) {
            Comment room;
            recorder.write(tap, *sighting, *shown, describe(room, reason, *sighting, places_));
        }
    }
}

void Taps::note_own(std::span<const Command> commands) const {
    const auto note = [&](const auto& command) {
        if constexpr (requires { command.packet; }) {
            notes_->note(command.packet.mbuf, sighting_of(command.packet, Direction::out));
        }
    };
    for (const Command& command : notes_ ? commands : commands.first(0)) {
        std::visit(note, command);
    }
}

void Taps::note_refused(rte_mbuf* mbuf, std::size_t size, InterfaceId interface) const {
    mbuf->pkt_len = mbuf->data_len = std::min<std::size_t>(size, rte_pktmbuf_tailroom(mbuf));
    if (const auto* header = header_at<IpoibHeader>(head_of(mbuf)); header != nullptr && notes_) {
        pull(mbuf, sizeof *header);
        const Packet packet{.mbuf = mbuf, .interface = interface, .type = EtherType{header->ether_type.value()}};
        notes_->note(mbuf, sighting_of(packet, Direction::in));
    }
}

void Taps::set_frame_aside(rte_mbuf* mbuf) const {
    if (notes_) {
        notes_->set_frame_aside(mbuf);
    }
}

Result<> Switchboard::publish(std::vector<Tap> taps, Places places) {
    std::optional<Notes> notes;
    if (std::ranges::any_of(taps, &Tap::wants_drops)) {
        const Result<Notes> reserved = Notes::reserve();
        if (!reserved) {
            return failure_of(reserved);
        }
        notes = *reserved;
    }
    replace(taps.empty() ? nullptr : std::make_unique<const Taps>(std::move(taps), std::move(places), notes));
    return {};
}

void Switchboard::replace(std::unique_ptr<const Taps> next) {
    for (std::size_t worker = 0; worker < dataplane_.worker_count(); ++worker) {
        dataplane_.worker(worker).set_taps(next.get());
    }
    dataplane_.tables().reclaimer.retire(std::exchange(current_, std::move(next)));
}

void drop_in_control(Dataplane& dataplane, const rte_mbuf* mbuf, Drop reason) {
    dataplane.channel().drops().add(reason);
    if (const Taps* const taps = dataplane.worker(0).taps()) {
        taps->on_drop(dataplane.worker_count(), mbuf, reason);
    }
}

}  // namespace isthmus::capture
