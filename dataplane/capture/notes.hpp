// Shows a dropped packet as it was when it last passed a port or an interface, whatever headers have since been taken
// off or put on. Those steps only move an mbuf's bounds, so it is enough to note the bounds in the mbuf as it passes.
// Notes are made only while a capture wants drops. Allocating or receiving into an mbuf clears the flag that marks
// them.
#pragma once

#include "dataplane/capture/sighting.hpp"

namespace isthmus::capture {

class Notes {
public:
    /// Claims room in every mbuf. It is the same each time.
    static Result<Notes> reserve();

    /// The sighting is of the mbuf as it is now.
    void note(rte_mbuf* mbuf, const Sighting& sighting) const;
    std::optional<Sighting> recall(const rte_mbuf* mbuf, Layer layer) const;
    /// Before a received frame is written over: sets a copy aside, behind it in its buffer.
    void set_frame_aside(rte_mbuf* mbuf) const;

private:
    struct Note;
    struct Page;

    Notes(std::size_t offset, std::uint64_t flag) : offset_(offset), flag_(flag) {}
    /// Null if the segment has none.
    Page* page_of(const rte_mbuf* segment) const;

    std::size_t offset_;
    std::uint64_t flag_;
};

}  // namespace isthmus::capture
