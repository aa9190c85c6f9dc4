#include "dataplane/capture/notes.hpp"

#include <rte_errno.h>
#include <rte_mbuf_dyn.h>

#include "lib/base/format.hpp"

namespace isthmus::capture {
namespace {

/// Enough of its address to tell it from the others.
std::uint32_t buffer_mark(const rte_mbuf* segment) {
    return reinterpret_cast<std::uintptr_t>(segment->buf_addr) / RTE_CACHE_LINE_SIZE;
}

}  // namespace

struct Notes::Note {
    std::uint32_t size = 0;
    std::uint16_t offset = 0;  // in the buffer
    std::uint16_t head_size = 0;
    std::uint16_t place = 0;
    Direction direction{};  // unknown if there is no note
    bool has_tag = false;

    std::size_t head_end() const { return offset + head_size; }
};

/// DPDK passes it on to a clone, for which it holds, and to a copy, for which it does not.
struct Notes::Page {
    Note frame;
    Note packet;
    EtherType type{};
    std::uint32_t buffer = 0;
};

Result<Notes> Notes::reserve() {
    constexpr rte_mbuf_dynfield field{.name = "isthmus_capture_notes", .size = sizeof(Page), .align = alignof(Page)};
    constexpr rte_mbuf_dynflag flag{.name = "isthmus_capture_noted"};
    const int offset = rte_mbuf_dynfield_register(&field);
    const int bit = offset < 0 ? -1 : rte_mbuf_dynflag_register(&flag);
    if (bit < 0) {
        return fail("drops cannot be captured, because the drivers leave no room in DPDK's buffers: {}",
                    rte_strerror(rte_errno));
    }
    return Notes{static_cast<std::size_t>(offset), std::uint64_t{1} << bit};
}

Notes::Page* Notes::page_of(const rte_mbuf* segment) const {
    Page* const page = RTE_MBUF_DYNFIELD(segment, offset_, Page*);
    return (segment->ol_flags & flag_) != 0 && page->buffer == buffer_mark(segment) ? page : nullptr;
}

void Notes::note(rte_mbuf* mbuf, const Sighting& sighting) const {
    Page& page = *RTE_MBUF_DYNFIELD(mbuf, offset_, Page*);
    if (page_of(mbuf) == nullptr || (sighting.layer == Layer::frame && sighting.direction == Direction::in)) {
        page = {.buffer = buffer_mark(mbuf)};
        mbuf->ol_flags |= flag_;
    }
    const Note note{sighting.size,  mbuf->data_off,     mbuf->data_len,
                    sighting.place, sighting.direction, sighting.tag.has_value()};
    if (sighting.layer == Layer::frame) {
        page.frame = note;
        return;
    }
    page.packet = note;
    page.type = sighting.type;
    // The frame is gone if new headers are to take the place of its own, or if further ones have been joined to it.
    if (note.direction == Direction::out || note.offset + note.size > page.frame.offset + page.frame.size) {
        page.frame = {};
    }
}

std::optional<Sighting> Notes::recall(const rte_mbuf* mbuf, Layer layer) const {
    // A packet's headers may be in buffers of their own, in front of it.
    for (const rte_mbuf* segment = mbuf; segment != nullptr;
         segment = layer == Layer::packet ? segment->next : nullptr) {
        const Page* const page = page_of(segment);
        const Note note = page == nullptr ? Note{} : layer == Layer::frame ? page->frame : page->packet;
        if (note.direction == Direction::unknown || note.head_end() > segment->buf_len) {
            if (page != nullptr && page->frame.direction == Direction::in) {
                break;  // drivers leave old flags in the later buffers of a chain
            }
            continue;
        }
        const bool goes_on = segment->data_off + segment->data_len == note.head_end();
        return Sighting{.layer = layer,
                        .direction = note.direction,
                        .place = note.place,
                        .type = layer == Layer::packet ? page->type : EtherType{},
                        .tag = note.has_tag ? std::optional{segment->vlan_tci} : std::nullopt,
                        .head = {static_cast<const std::uint8_t*>(segment->buf_addr) + note.offset, note.head_size},
                        .rest = goes_on ? segment->next : nullptr,
                        .size = note.size};
    }
    return std::nullopt;
}

void Notes::set_frame_aside(rte_mbuf* mbuf) const {
    Page* const page = page_of(mbuf);
    if (page == nullptr) {
        return;
    }
    Note& frame = page->frame;
    if (frame.head_end() + frame.head_size > mbuf->buf_len) {
        frame = {};
        return;
    }
    auto* const buffer = static_cast<std::uint8_t*>(mbuf->buf_addr);
    std::memcpy(buffer + frame.head_end(), buffer + frame.offset, frame.head_size);
    frame.offset += frame.head_size;
}

}  // namespace isthmus::capture
