// The receiving half of a reliable connection: order, lengths, rights of access, and what to answer. However many
// packets come before the next reply is asked for, they get one acknowledgement.
#pragma once

#include <memory>

#include "lib/base/drop.hpp"
#include "lib/rc/header.hpp"
#include "lib/rc/memory_region.hpp"
#include "lib/rc/parameters.hpp"

namespace isthmus::rc {

class Responder {
public:
    using Regions = std::vector<std::shared_ptr<MemoryRegion>>;

    struct Verdict {
        std::optional<Drop> refusal;     // none: the payload is the next of its message
        std::optional<Failure> failure;  // the NAK is then the last reply
        MutableBytes target;             // of a Write's payload
    };
    struct Reply {
        Header header;
        Bytes payload;
    };

    Responder() = default;
    Responder(const Parameters& parameters, std::uint32_t largest_message, Regions regions);

    /// Whether the packet would take a receive buffer.
    static bool needs_receive(const Header& header) {
        return header.kind == Header::Kind::send ? header.is_first : header.immediate.has_value();
    }
    Verdict on_request(const Header& header, bool has_receive);

    /// It stays the same until note_replied(), or the next request.
    std::optional<Reply> next_reply() const;
    void note_replied();
    bool has_reply() const { return acknowledgement_ || !reads_.empty(); }

private:
    struct Read {
        Psn psn;  // of the next response
        Bytes rest;
        std::uint32_t msn = 0;
        bool is_repeated = false;
        bool has_begun = false;
    };

    Verdict on_duplicate(const Header& header);
    Verdict on_read(const Header& header);
    bool is_in_order(const Header& header) const;
    bool has_right_size(const Header& header) const;
    std::optional<MutableBytes> find_memory(const Header& header) const;
    Verdict refuse(Syndrome syndrome, Drop reason, std::optional<Failure> failure = std::nullopt);

    std::uint16_t mtu_ = 0;
    std::uint8_t most_reads_ = 0;
    std::uint32_t largest_message_ = 0;
    Regions regions_;

    Psn expected_;
    std::uint32_t msn_ = 0;
    std::optional<Header::Kind> open_;  // the message that has begun
    std::uint32_t received_ = 0;        // of it
    MutableBytes unwritten_;
    bool has_refused_ = false;  // the expected packet, so those behind it are dropped in silence
    std::optional<Syndrome> acknowledgement_;
    std::vector<Read> reads_;  // never grows beyond its first capacity
};

}  // namespace isthmus::rc
