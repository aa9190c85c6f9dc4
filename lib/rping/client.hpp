// The client's side of the protocol, with its buffers and its measurements.
#pragma once

#include <memory>
#include <optional>

#include "lib/base/result.hpp"
#include "lib/rc/memory_region.hpp"
#include "lib/rping/distribution.hpp"
#include "lib/rping/protocol.hpp"

namespace isthmus::rping {

class Client {
public:
    using Next = Result<std::optional<Request>>;

    /// A count of zero has no end. The size is from 1 to largest_size.
    Client(std::uint64_t count, std::uint32_t size, std::uint64_t seed);

    /// The server may read the first and write the second.
    std::vector<std::shared_ptr<rc::MemoryRegion>> regions() const { return {source_, sink_}; }

    Request start(Instant now);
    Next on_message(Bytes message, Instant now);
    Next on_acknowledged(Duration took, Instant now);

    bool is_done() const { return count_ != 0 && completed() == count_; }
    /// For a message about a server that has stopped.
    std::string_view awaited() const;
    std::uint64_t completed() const { return iterations_.count(); }
    const Distribution& round_trips() const { return round_trips_; }
    const Distribution& iterations() const { return iterations_; }

private:
    enum class Step : std::uint8_t { read, write, acknowledgement };

    Request advertise(const rc::MemoryRegion& region);
    Result<> validate() const;
    Next end_iteration(Instant now);

    std::uint64_t count_;
    std::uint64_t seed_;
    std::shared_ptr<rc::MemoryRegion> source_;
    std::shared_ptr<rc::MemoryRegion> sink_;
    Step step_ = Step::read;
    Advertisement advertisement_;
    unsigned open_sends_ = 0;
    Instant began_;
    Distribution round_trips_;
    Distribution iterations_;
};

}  // namespace isthmus::rping
