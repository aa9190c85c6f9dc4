// The sending half of a reliable connection: segmentation, the window, and going back after a NAK or a timeout.
// It knows the sizes of messages, and never their bytes.
#pragma once

#include "lib/rc/header.hpp"
#include "lib/rc/parameters.hpp"

namespace isthmus::rc {

/// The caller's, and linked into the requester from post() until it is taken back.
struct Request {
    Operation operation{};
    std::optional<std::uint32_t> immediate;
    std::uint32_t size = 0;
    std::uint32_t key = 0;
    std::uint64_t address = 0;

    // Packets are numbered from the start of the connection, and these numbers do not wrap.
    std::uint64_t first = 0;
    std::uint64_t end = 0;
    Request* next = nullptr;
};

class Requester {
public:
    /// In packets, as Soft-RoCE has it.
    static constexpr std::uint64_t window = 128;

    struct Packet {
        Request& request;
        Header header;
        std::uint32_t offset = 0;  // of its payload in the message
        bool is_repeated = false;
    };
    struct Verdict {
        bool is_expected = false;
        Request* read = nullptr;  // whose next bytes the packet carries
        std::optional<Failure> failure;
    };

    Requester() = default;
    explicit Requester(const Parameters& parameters);

    void post(Request& request);
    /// What may be sent now. It stays the same until note_sent().
    std::optional<Packet> next_packet(Instant now) const;
    void note_sent(Instant now);

    Verdict on_response(const Header& header, Instant now);
    std::optional<Failure> on_time(Instant now);

    /// The oldest request, if it is complete.
    Request* take_completed() { return oldest_ != nullptr && oldest_->end <= acknowledged_ ? take() : nullptr; }
    /// The oldest in any case, to end the connection.
    Request* take();
    bool is_idle() const { return oldest_ == nullptr; }

private:
    bool may_read() const;
    /// Everything before `position` has arrived. False if the responses to a Read among that are missing.
    bool acknowledge(std::uint64_t position, Instant now);
    void make_progress(std::uint64_t position, Instant now);
    Verdict on_acknowledgement(Syndrome syndrome, std::uint64_t position, Instant now);
    Verdict on_read_response(const Header& header, std::uint64_t position, Instant now);
    std::optional<Failure> repair();
    std::optional<Failure> retry();
    void continue_at(std::uint64_t position);

    Parameters parameters_;
    Duration timeout_{};
    Request* oldest_ = nullptr;
    Request* newest_ = nullptr;
    Request* current_ = nullptr;  // that `next_` is in

    std::uint64_t acknowledged_ = 0;
    std::uint64_t next_ = 0;
    std::uint64_t sent_ = 0;  // at least once
    std::uint64_t posted_ = 0;

    Instant deadline_;
    Instant paused_until_;
    std::optional<Instant> refused_since_;  // by RNR NAKs
    std::uint8_t retries_ = 0;
    std::uint8_t rnr_retries_ = 0;
    bool has_gone_back_ = false;  // since the last progress
};

}  // namespace isthmus::rc
