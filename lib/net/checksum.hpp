// The Internet checksum (RFC 1071). Sums are kept in the machine's byte order, which the arithmetic allows.
#pragma once

#include "lib/net/headers.hpp"

namespace isthmus {

class Checksum {
public:
    /// Only the last piece may have an odd length.
    Checksum& add(Bytes data) {
        std::size_t done = 0;
        for (; done + 8 <= data.size(); done += 8) {
            add_word(load<std::uint64_t>(&data[done]));
        }
        if (done + 4 <= data.size()) {
            add_word(load<std::uint32_t>(&data[done]));
            done += 4;
        }
        std::array<std::uint8_t, 4> rest{};
        for (std::size_t i = 0; i < data.size() % 4; ++i) {
            rest[i] = data[done + i];
        }
        add_word(std::bit_cast<std::uint32_t>(rest));
        return *this;
    }

    Checksum& add(Be16 word) {
        add_word(std::bit_cast<std::uint16_t>(word));
        return *this;
    }

    /// What to store in the checksum field, which was summed as zero.
    Be16 field() const {
        std::uint64_t folded = (sum_ & 0xffffffff) + (sum_ >> 32);
        folded = (folded & 0xffff) + (folded >> 16);
        folded = (folded & 0xffff) + (folded >> 16);
        return std::bit_cast<Be16>(static_cast<std::uint16_t>(~(folded + (folded >> 16))));
    }

    /// Whether the data held its own, correct checksum.
    bool verifies() const { return sum_ % 0xffff == 0 && sum_ != 0; }

private:
    void add_word(std::uint64_t word) {
        std::uint64_t sum = 0;
        const bool carry = __builtin_add_overflow(sum_, word, &sum);
        sum_ = sum + (carry ? 1 : 0);
    }

    std::uint64_t sum_ = 0;
};

/// Over the header and the options behind it.
inline Checksum sum_of(const Ipv4Header& header) {
    const Bytes fixed = bytes_of(header);
    Checksum sum;
    sum.add(fixed);
    if (header.version_and_length != Ipv4Header::without_options && header.header_size() > fixed.size()) [[unlikely]] {
        sum.add({fixed.data() + fixed.size(), header.header_size() - fixed.size()});
    }
    return sum;
}

/// The checksum field after `word` has taken the place of a zero (RFC 1624).
inline Be16 with_word(Be16 field, Be16 word) {
    std::uint16_t difference = 0;
    const bool borrow =
        __builtin_sub_overflow(std::bit_cast<std::uint16_t>(field), std::bit_cast<std::uint16_t>(word), &difference);
    return std::bit_cast<Be16>(static_cast<std::uint16_t>(difference - (borrow ? 1 : 0)));
}

inline void set_checksum(Ipv4Header& header) {
    header.checksum = 0;
    header.checksum = sum_of(header).field();
}

/// Adjusts the checksum by the difference alone (RFC 1141). All ones becomes zero, as RFC 1624 requires.
inline void decrement_hop_limit(Ipv4Header& header) {
    --header.hop_limit;
    const std::uint32_t sum = load<std::uint16_t>(&header.checksum) + network_order(std::uint16_t{0x0100});
    store(&header.checksum, static_cast<std::uint16_t>(sum + (sum >= 0xffff ? 1 : 0)));
}

inline void decrement_hop_limit(Ipv6Header& header) {
    --header.hop_limit;
}

}  // namespace isthmus
