#include "lib/rc/header.hpp"

#include <algorithm>
#include <utility>

#include "lib/base/bits.hpp"

namespace isthmus::rc {
namespace {

using enum Header::Kind;

constexpr std::size_t notification_size = 16;

struct Meaning {
    Header::Kind kind{};
    bool is_first = true;
    bool is_last = true;
    bool has_immediate = false;

    bool operator==(const Meaning&) const = default;
};

// By opcode.
constexpr std::array<Meaning, 0x13> meanings{{{send, true, false},
                                              {send, false, false},
                                              {send, false, true},
                                              {send, false, true, true},
                                              {send},
                                              {send, true, true, true},
                                              {write, true, false},
                                              {write, false, false},
                                              {write, false, true},
                                              {write, false, true, true},
                                              {write},
                                              {write, true, true, true},
                                              {read_request},
                                              {read_response, true, false},
                                              {read_response, false, false},
                                              {read_response, false, true},
                                              {read_response},
                                              {acknowledgement},
                                              {other_response}}};

bool has_reth(const Header& header) {
    return (header.kind == write && header.is_first) || header.kind == read_request;
}

bool has_aeth(const Header& header) {
    return header.kind == acknowledgement || (header.kind == read_response && (header.is_first || header.is_last));
}

}  // namespace

std::size_t Header::extension_size() const {
    return (has_reth(*this) ? sizeof(Reth) : 0) + (has_aeth(*this) ? sizeof(Aeth) : 0) +
           (immediate ? sizeof(ImmediateData) : 0) + (kind == notification ? notification_size : 0);
}

void Header::write(Bth& bth) const {
    auto* next = reinterpret_cast<std::uint8_t*>(&bth + 1);
    bth.ack_request_and_psn = (wants_ack ? 1U << 31 : 0) | psn.value;
    if (kind == notification) {
        constexpr std::uint32_t backward_congestion = 1U << 30;
        bth.opcode = congestion_notification;
        bth.congestion_and_qpn = bth.congestion_and_qpn.value() | backward_congestion;
        std::memset(next, 0, notification_size);
        return;
    }
    const Meaning meaning{kind, is_first, is_last, immediate.has_value()};
    bth.opcode = static_cast<Opcode>(std::ranges::find(meanings, meaning) - meanings.begin());
    if (has_reth(*this)) {
        store(std::exchange(next, next + sizeof(Reth)), Reth{address, key, length});
    } else if (has_aeth(*this)) {
        store(next, Aeth{static_cast<std::uint32_t>(syndrome) << 24 | (msn & 0xffffff)});
    }
    if (immediate) {
        store(next, ImmediateData{*immediate});
    }
}

std::optional<Header> Header::parse(Bytes head, std::size_t size) {
    const auto* bth = header_at<Bth>(head);
    if (bth == nullptr) {
        return std::nullopt;
    }
    const auto opcode = static_cast<std::size_t>(bth->opcode);
    const Meaning meaning = opcode < meanings.size()
                                ? meanings[opcode]
                                : Meaning{bth->opcode == congestion_notification ? notification : other_request};
    Header header{.kind = meaning.kind,
                  .is_first = meaning.is_first,
                  .is_last = meaning.is_last,
                  .wants_ack = bth->ack_requested(),
                  .psn = bth->psn(),
                  .immediate = meaning.has_immediate ? std::optional{0U} : std::nullopt};
    const std::size_t headers = sizeof *bth + header.extension_size();
    if (head.size() < headers || size < headers + bth->pad_count() || (!header.is_last && bth->pad_count() != 0)) {
        return header.is_request() ? std::optional{Header{.kind = other_request, .psn = header.psn}} : std::nullopt;
    }
    header.payload_size = size - headers - bth->pad_count();
    if (has_reth(header)) {
        const auto reth = load<Reth>(bth + 1);
        header.address = reth.virtual_address.value();
        header.key = reth.rkey.value();
        header.length = reth.dma_length.value();
    } else if (has_aeth(header)) {
        const auto aeth = load<Aeth>(bth + 1);
        header.syndrome = Syndrome{aeth.syndrome()};
        header.msn = aeth.msn();
    }
    if (header.immediate) {
        header.immediate = load<ImmediateData>(&head[headers - sizeof(ImmediateData)]).data.value();
    }
    return header;
}

}  // namespace isthmus::rc
