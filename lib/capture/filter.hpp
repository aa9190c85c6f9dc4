// A classic BPF program. libpcap compiles these, but its interpreter needs a packet in one piece and aborts on an
// unknown instruction, and its validator lets through such instructions, and loops.
#pragma once

#include <vector>

#include <isthmus/types.hpp>

#include "lib/base/result.hpp"

namespace isthmus::capture {

/// A packet that may lie in several places.
struct Pieces {
    std::span<const Bytes> parts;  // in order; they may hold less than the packet had
    std::uint32_t wire_size = 0;
};

class Filter {
public:
    struct Instruction {
        std::uint16_t code = 0;
        std::uint8_t if_true = 0;
        std::uint8_t if_false = 0;
        std::uint32_t constant = 0;
    };
    static constexpr std::size_t longest = 512;

    /// Accepts everything.
    Filter() = default;
    /// A program that passes ends within its own number of steps, and reads nothing but the packet.
    static Result<Filter> validate(std::vector<Instruction> program);
    /// Validates what to_text() wrote: 16 hexadecimal digits for each instruction.
    static Result<Filter> parse(std::string_view text);
    std::string to_text() const;

    bool accepts(const Pieces& packet) const;

private:
    std::vector<Instruction> program_;
};

}  // namespace isthmus::capture
