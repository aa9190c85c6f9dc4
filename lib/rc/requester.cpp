#include "lib/rc/requester.hpp"

#include <algorithm>
#include <utility>

namespace isthmus::rc {
namespace {

// A worker may sleep for a millisecond, and a dead peer must not keep our buffers for ever.
constexpr std::uint8_t shortest_timeout = 12;
constexpr std::uint8_t longest_timeout = 20;
constexpr Duration longest_refusal = std::chrono::seconds{10};
// So that the window opens before it is used up.
constexpr std::uint64_t ack_interval = 16;

/// From 10 µs, each code is half or a third more than the one before. Zero stands for the longest.
constexpr Duration rnr_delay(unsigned code) {
    const unsigned step = code == 0 ? 32 : code;
    const unsigned tens = step == 1 ? 1 : (step % 2 == 0 ? 2U : 3U) << (step / 2 - 1);
    return std::chrono::microseconds{10 * tens};
}
static_assert(rnr_delay(5) == std::chrono::microseconds{60} && rnr_delay(0) == std::chrono::microseconds{655'360});

}  // namespace

Requester::Requester(const Parameters& parameters)
    : parameters_(parameters),
      timeout_(time_of_code(parameters.ack_timeout == 0
                                ? longest_timeout
                                : std::clamp(parameters.ack_timeout, shortest_timeout, longest_timeout))) {}

void Requester::post(Request& request) {
    request.first = posted_;
    request.end = posted_ += packets_for(request.size, parameters_.mtu);
    request.next = nullptr;
    (oldest_ == nullptr ? oldest_ : newest_->next) = &request;
    newest_ = &request;
    current_ = current_ == nullptr ? &request : current_;
}

Request* Requester::take() {
    Request* const request = oldest_;
    if (request != nullptr) {
        oldest_ = request->next;
        current_ = current_ == request ? oldest_ : current_;
    }
    return request;
}

std::optional<Requester::Packet> Requester::next_packet(Instant now) const {
    if (current_ == nullptr || next_ - acknowledged_ >= window || now < paused_until_) {
        return std::nullopt;
    }
    const Request& request = *current_;
    const auto offset = static_cast<std::uint32_t>((next_ - request.first) * parameters_.mtu);
    Header header{.psn = parameters_.first_sent + next_,
                  .key = request.key,
                  .length = request.size - offset,
                  .address = request.address + offset};
    if (request.operation == Operation::read) {
        if (!may_read()) {
            return std::nullopt;
        }
        header.kind = Header::Kind::read_request;
    } else {
        header.kind = request.operation == Operation::send ? Header::Kind::send : Header::Kind::write;
        header.is_first = next_ == request.first;
        header.is_last = next_ + 1 == request.end;
        header.payload_size = std::min<std::uint32_t>(request.size - offset, parameters_.mtu);
        header.immediate = header.is_last ? request.immediate : std::nullopt;
    }
    header.wants_ack = header.is_last || (next_ + 1) % ack_interval == 0 || next_ + 1 - acknowledged_ == window;
    return Packet{*current_, header, offset, next_ < sent_};
}

bool Requester::may_read() const {
    unsigned open = 0;
    for (const Request* request = oldest_; request != current_; request = request->next) {
        open += request->operation == Operation::read && request->end > acknowledged_ ? 1 : 0;
    }
    return open < parameters_.initiator_depth;
}

void Requester::note_sent(Instant now) {
    if (next_ == acknowledged_) {
        deadline_ = now + timeout_;
    }
    next_ = current_->operation == Operation::read ? current_->end : next_ + 1;
    sent_ = std::max(sent_, next_);
    current_ = next_ == current_->end ? current_->next : current_;
}

Requester::Verdict Requester::on_response(const Header& header, Instant now) {
    const std::int32_t ahead = distance(parameters_.first_sent + acknowledged_, header.psn);
    if (ahead < 0 || acknowledged_ + ahead >= sent_) {
        return {};
    }
    if (header.kind == Header::Kind::read_response) {
        return on_read_response(header, acknowledged_ + ahead, now);
    }
    if (header.kind != Header::Kind::acknowledgement || header.payload_size != 0) {
        return {.failure = Failure::bad_response};
    }
    return on_acknowledgement(header.syndrome, acknowledged_ + ahead, now);
}

Requester::Verdict Requester::on_acknowledgement(Syndrome syndrome, std::uint64_t position, Instant now) {
    const Aeth aeth{static_cast<std::uint32_t>(syndrome) << 24};
    if (aeth.kind() == Aeth::Kind::ack) {
        return {.is_expected = true, .failure = acknowledge(position + 1, now) ? std::nullopt : repair()};
    }
    if (aeth.kind() == Aeth::Kind::reserved || syndrome > Syndrome::operation_error) {
        return {};
    }
    // A NAK names the first packet that was not taken.
    acknowledge(position, now);
    if (syndrome == Syndrome::sequence_error) {
        return {.is_expected = true, .failure = repair()};
    }
    if (aeth.kind() == Aeth::Kind::nak) {
        constexpr std::array causes{Failure::refused_as_invalid, Failure::refused_access, Failure::remote_operation};
        return {.is_expected = true, .failure = causes.at(aeth.code() - 1)};
    }
    if (now < paused_until_) {
        return {};
    }
    refused_since_ = refused_since_.value_or(now);
    if (now - *refused_since_ > longest_refusal ||
        (parameters_.rnr_retry_count != unlimited_retries && rnr_retries_++ == parameters_.rnr_retry_count)) {
        return {.is_expected = true, .failure = Failure::rnr_retries_exceeded};
    }
    paused_until_ = now + rnr_delay(aeth.code());
    retries_ = 0;
    has_gone_back_ = true;
    continue_at(acknowledged_);
    return {.is_expected = true};
}

// A repeated Read is answered from a First or from a Middle, as the responder likes, so only the end is checked.
Requester::Verdict Requester::on_read_response(const Header& header, std::uint64_t position, Instant now) {
    Request* read = oldest_;
    while (read->end <= position) {
        read = read->next;
    }
    const std::uint64_t left = read->size - (position - read->first) * parameters_.mtu;
    if (read->operation != Operation::read || header.is_last != (position + 1 == read->end) ||
        header.payload_size != std::min<std::uint64_t>(left, parameters_.mtu)) {
        return {.failure = Failure::bad_response};
    }
    if (!acknowledge(position, now)) {
        return {.failure = repair()};
    }
    make_progress(position + 1, now);
    return {.is_expected = true, .read = read};
}

bool Requester::acknowledge(std::uint64_t position, Instant now) {
    for (const Request* request = oldest_; request != nullptr && request->first < position; request = request->next) {
        if (request->operation == Operation::read && std::min(request->end, position) > acknowledged_) {
            make_progress(request->first, now);
            return false;
        }
    }
    make_progress(position, now);
    return true;
}

void Requester::make_progress(std::uint64_t position, Instant now) {
    if (position <= acknowledged_) {
        return;
    }
    acknowledged_ = position;
    deadline_ = now + timeout_;
    retries_ = 0;
    rnr_retries_ = 0;
    refused_since_.reset();
    has_gone_back_ = false;
    if (next_ < acknowledged_) {
        continue_at(acknowledged_);
    }
}

// One loss shows in every packet that was under way behind it.
std::optional<Failure> Requester::repair() {
    return has_gone_back_ ? std::nullopt : retry();
}

std::optional<Failure> Requester::on_time(Instant now) {
    return next_ != acknowledged_ && now >= deadline_ ? retry() : std::nullopt;
}

std::optional<Failure> Requester::retry() {
    if (retries_++ == parameters_.retry_count) {
        return Failure::retries_exceeded;
    }
    has_gone_back_ = true;
    continue_at(acknowledged_);
    return std::nullopt;
}

void Requester::continue_at(std::uint64_t position) {
    next_ = position;
    current_ = oldest_;
    while (current_ != nullptr && current_->end <= position) {
        current_ = current_->next;
    }
}

}  // namespace isthmus::rc
