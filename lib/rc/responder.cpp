#include "lib/rc/responder.hpp"

#include <algorithm>
#include <utility>

namespace isthmus::rc {
namespace {

using enum Header::Kind;

// 1.28 ms: a worker frees its buffers in far less, and the control thread posts a receive in about that.
constexpr Syndrome not_ready{static_cast<unsigned>(Syndrome::rnr_nak) | 14};

}  // namespace

Responder::Responder(const Parameters& parameters, std::uint32_t largest_message, Regions regions)
    : mtu_(parameters.mtu),
      most_reads_(parameters.responder_resources),
      largest_message_(largest_message),
      regions_(std::move(regions)),
      expected_(parameters.first_expected) {
    reads_.reserve(most_reads_);
}

Responder::Verdict Responder::on_request(const Header& header, bool has_receive) {
    const std::int32_t ahead = distance(expected_, header.psn);
    if (ahead < 0) {
        return on_duplicate(header);
    }
    if (ahead > 0) {
        return has_refused_ ? Verdict{Drop::out_of_sequence} : refuse(Syndrome::sequence_error, Drop::out_of_sequence);
    }
    if (!is_in_order(header) || !has_right_size(header)) {
        return refuse(Syndrome::invalid_request, Drop::invalid_request, Failure::invalid_request);
    }
    if (header.kind != send && header.is_first) {
        const auto memory = find_memory(header);
        if (!memory) {
            return refuse(Syndrome::access_error, Drop::access_violation, Failure::access_violation);
        }
        unwritten_ = *memory;
    }
    if (needs_receive(header) && !has_receive) {
        return refuse(not_ready, Drop::receiver_not_ready);
    }
    // A requester that asks for one more has had the answer to a Read that we are still repeating.
    if (header.kind == read_request && reads_.size() == most_reads_ && !reads_.empty() && reads_.front().is_repeated) {
        reads_.erase(reads_.begin());
    }
    if (header.kind == read_request && reads_.size() == most_reads_) {
        return refuse(Syndrome::invalid_request, Drop::invalid_request, Failure::invalid_request);
    }

    has_refused_ = false;
    msn_ += header.is_last ? 1 : 0;
    if (header.kind == read_request) {
        return on_read(header);
    }
    expected_ = expected_.next();
    open_ = header.is_last ? std::nullopt : std::optional{header.kind};
    received_ = header.is_last ? 0 : received_ + header.payload_size;
    if (header.wants_ack || acknowledgement_) {
        acknowledgement_ = Syndrome::ack;
    }
    if (header.kind == send) {
        return {};
    }
    return {.target = std::exchange(unwritten_, unwritten_.subspan(header.payload_size)).first(header.payload_size)};
}

// Its responses acknowledge all that came before.
Responder::Verdict Responder::on_read(const Header& header) {
    reads_.push_back({expected_, unwritten_, msn_});
    expected_ = expected_ + packets_for(header.length, mtu_);
    acknowledgement_.reset();
    return {};
}

Responder::Verdict Responder::on_duplicate(const Header& header) {
    if (header.kind != read_request) {
        acknowledgement_ = acknowledgement_.value_or(Syndrome::ack);
        return {Drop::duplicate_packet};
    }
    // The requester has gone back to here, and will ask for the later ones again too.
    const auto memory = find_memory(header);
    if (memory && packets_for(header.length, mtu_) <= static_cast<std::uint32_t>(distance(header.psn, expected_))) {
        std::erase_if(reads_, [&](const Read& read) {
            return distance(header.psn, read.psn + packets_for(read.rest.size(), mtu_)) > 0;
        });
        if (reads_.size() < most_reads_) {
            reads_.push_back({header.psn, *memory, msn_, true});
        }
    }
    return {Drop::duplicate_packet};
}

bool Responder::is_in_order(const Header& header) const {
    return header.kind != other_request && (header.is_first ? !open_ : open_ == header.kind);
}

bool Responder::has_right_size(const Header& header) const {
    const std::uint32_t size = header.payload_size;
    if (header.kind == read_request) {
        return size == 0;
    }
    if (header.is_last ? size > mtu_ || (size == 0 && !header.is_first) : size != mtu_) {
        return false;
    }
    if (header.kind == send) {
        return std::uint64_t{received_} + size <= largest_message_;
    }
    const std::size_t left = header.is_first ? header.length : unwritten_.size();
    return header.is_last ? size == left : size < left;
}

std::optional<MutableBytes> Responder::find_memory(const Header& header) const {
    if (header.length == 0) {
        return MutableBytes{};  // the key is not looked at
    }
    for (const auto& region : regions_) {
        const std::uint64_t offset = header.address - region->address;  // wraps if it is below
        if (region->key == header.key && (header.kind == write ? region->is_writable : region->is_readable) &&
            offset <= region->bytes.size() && header.length <= region->bytes.size() - offset) {
            return MutableBytes{region->bytes}.subspan(offset, header.length);
        }
    }
    return std::nullopt;
}

Responder::Verdict Responder::refuse(Syndrome syndrome, Drop reason, std::optional<Failure> failure) {
    acknowledgement_ = syndrome;
    has_refused_ = true;
    if (failure) {
        reads_.clear();
    }
    return {reason, failure};
}

std::optional<Responder::Reply> Responder::next_reply() const {
    if (!reads_.empty()) {
        const Read& read = reads_.front();
        const Bytes payload = read.rest.first(std::min<std::size_t>(read.rest.size(), mtu_));
        return Reply{{.kind = read_response,
                      .is_first = !read.has_begun,
                      .is_last = payload.size() == read.rest.size(),
                      .psn = read.psn,
                      .msn = read.msn,
                      .payload_size = static_cast<std::uint32_t>(payload.size())},
                     payload};
    }
    if (!acknowledgement_) {
        return std::nullopt;
    }
    constexpr std::uint64_t one_back = 0xffffff;
    return Reply{{.kind = acknowledgement,
                  .syndrome = *acknowledgement_,
                  .psn = acknowledgement_ == Syndrome::ack ? expected_ + one_back : expected_,
                  .msn = msn_}};
}

void Responder::note_replied() {
    if (reads_.empty()) {
        acknowledgement_.reset();
    } else if (Read& read = reads_.front(); read.rest.size() > mtu_) {
        read = {read.psn.next(), read.rest.subspan(mtu_), read.msn, read.is_repeated, true};
    } else {
        reads_.erase(reads_.begin());
    }
}

}  // namespace isthmus::rc
