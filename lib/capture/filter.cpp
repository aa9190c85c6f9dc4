#include "lib/capture/filter.hpp"

#include <linux/filter.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "lib/base/format.hpp"

namespace isthmus::capture {
namespace {

using Instruction = Filter::Instruction;

constexpr std::size_t digits_each = 16;

/// `following` is the number of instructions after it.
bool is_sound(const Instruction& step, std::size_t following) {
    const auto is_one_of = [](unsigned code, std::initializer_list<unsigned> known) {
        return std::ranges::count(known, code) != 0;
    };
    const unsigned operation = step.code & ~BPF_X;
    if (is_one_of(step.code, {BPF_RET | BPF_K, BPF_RET | BPF_A})) {
        return true;
    }
    if (step.code == (BPF_JMP | BPF_JA)) {
        return step.constant < following;
    }
    if (is_one_of(operation, {BPF_JMP | BPF_JEQ, BPF_JMP | BPF_JGT, BPF_JMP | BPF_JGE, BPF_JMP | BPF_JSET})) {
        return step.if_true < following && step.if_false < following;
    }
    if (is_one_of(step.code, {BPF_LD | BPF_MEM, BPF_LDX | BPF_MEM, BPF_ST, BPF_STX})) {
        return step.constant < BPF_MEMWORDS && following != 0;
    }
    const bool calculates = is_one_of(operation ^ BPF_ALU, {BPF_ADD, BPF_SUB, BPF_MUL, BPF_DIV, BPF_MOD, BPF_AND,
                                                            BPF_OR, BPF_XOR, BPF_LSH, BPF_RSH, BPF_NEG});
    const bool moves =
        is_one_of(step.code, {BPF_LD | BPF_ABS, BPF_LD | BPF_H | BPF_ABS, BPF_LD | BPF_B | BPF_ABS, BPF_LD | BPF_IND,
                              BPF_LD | BPF_H | BPF_IND, BPF_LD | BPF_B | BPF_IND, BPF_LD, BPF_LD | BPF_LEN, BPF_LDX,
                              BPF_LDX | BPF_LEN, BPF_LDX | BPF_B | BPF_MSH, BPF_MISC, BPF_MISC | BPF_TXA});
    return (calculates || moves) && following != 0;
}

/// In network order. Absent beyond the packet's end.
std::optional<std::uint32_t> read(const Pieces& packet, std::uint64_t offset, unsigned size) {
    std::uint32_t value = 0;
    for (const Bytes part : packet.parts) {
        for (; offset < part.size(); ++offset) {
            value = value << 8 | part[offset];
            if (--size == 0) {
                return value;
            }
        }
        offset -= part.size();
    }
    return std::nullopt;
}

/// Absent for a division by zero.
std::optional<std::uint32_t> calculate(unsigned operation, std::uint32_t left, std::uint32_t right) {
    switch (operation) {
    case BPF_ADD:
        return left + right;
    case BPF_SUB:
        return left - right;
    case BPF_MUL:
        return left * right;
    case BPF_DIV:
        return right != 0 ? std::optional{left / right} : std::nullopt;
    case BPF_MOD:
        return right != 0 ? std::optional{left % right} : std::nullopt;
    case BPF_AND:
        return left & right;
    case BPF_OR:
        return left | right;
    case BPF_XOR:
        return left ^ right;
    case BPF_LSH:
        return right < 32 ? left << right : 0;
    case BPF_RSH:
        return right < 32 ? left >> right : 0;
    default:
        return -left;
    }
}

struct Machine {
    const Pieces& packet;
    std::uint32_t accumulator = 0;
    std::uint32_t index = 0;
    std::array<std::uint32_t, BPF_MEMWORDS> memory{};

    std::uint32_t operand(const Instruction& step) const { return BPF_SRC(step.code) == BPF_X ? index : step.constant; }

    std::optional<std::uint32_t> fetch(const Instruction& step) const {
        const unsigned size = BPF_SIZE(step.code) == BPF_W ? 4 : BPF_SIZE(step.code) == BPF_H ? 2 : 1;
        switch (BPF_MODE(step.code)) {
        case BPF_ABS:
            return read(packet, step.constant, size);
        case BPF_IND:
            return read(packet, std::uint64_t{index} + step.constant, size);
        case BPF_MSH: {
            const auto byte = read(packet, step.constant, size);
            return byte ? std::optional{4 * (*byte & 0xf)} : std::nullopt;
        }
        case BPF_MEM:
            return memory[step.constant];
        case BPF_LEN:
            return packet.wire_size;
        default:
            return step.constant;
        }
    }

    std::uint32_t skipped_by(const Instruction& jump) const {
        const auto branch = [&](bool holds) { return holds ? jump.if_true : jump.if_false; };
        switch (BPF_OP(jump.code)) {
        case BPF_JEQ:
            return branch(accumulator == operand(jump));
        case BPF_JGT:
            return branch(accumulator > operand(jump));
        case BPF_JGE:
            return branch(accumulator >= operand(jump));
        case BPF_JSET:
            return branch((accumulator & operand(jump)) != 0);
        default:
            return jump.constant;
        }
    }

    /// Anything but a jump or a return. False if it fails, which refuses the packet.
    bool execute(const Instruction& step) {
        const auto set = [](std::uint32_t& target, std::optional<std::uint32_t> value) {
            target = value.value_or(0);
            return value.has_value();
        };
        switch (BPF_CLASS(step.code)) {
        case BPF_LD:
            return set(accumulator, fetch(step));
        case BPF_LDX:
            return set(index, fetch(step));
        case BPF_ST:
            return set(memory[step.constant], accumulator);
        case BPF_STX:
            return set(memory[step.constant], index);
        case BPF_ALU:
            return set(accumulator, calculate(BPF_OP(step.code), accumulator, operand(step)));
        default:
            return BPF_MISCOP(step.code) == BPF_TXA ? set(accumulator, index) : set(index, accumulator);
        }
    }
};

}  // namespace

Result<Filter> Filter::validate(std::vector<Instruction> program) {
    if (program.size() > longest) {
        return fail("it has {} instructions, and at most {} are run on a packet; make it simpler", program.size(),
                    longest);
    }
    for (std::size_t place = 0; place < program.size(); ++place) {
        const Instruction& step = program[place];
        if (step.code == (BPF_JMP | BPF_JA) && step.constant > INT32_MAX) {
            return fail("it has a loop, as `protochain` does; use `proto`");
        }
        if (step.code == (BPF_LD | BPF_SIZE(step.code) | BPF_ABS) && step.constant > INT32_MAX) {
            return fail("it asks the kernel about the packet, as `inbound` does on Ethernet; use --direction");
        }
        if (!is_sound(step, program.size() - place - 1)) {
            return fail("its instruction {} is unknown, or leads out of the program or its memory", place);
        }
    }
    Filter filter;
    filter.program_ = std::move(program);
    return filter;
}

Result<Filter> Filter::parse(std::string_view text) {
    std::vector<Instruction> program;
    for (; !text.empty(); text.remove_prefix(digits_each)) {
        std::uint64_t word = 0;
        const std::string_view digits = text.substr(0, digits_each);
        if (digits.size() < digits_each ||
            std::from_chars(digits.begin(), digits.end(), word, 16).ptr != digits.end()) {
            return fail("it is not {} hexadecimal digits for each instruction", digits_each);
        }
        program.push_back({static_cast<std::uint16_t>(word >> 48), static_cast<std::uint8_t>(word >> 40),
                           static_cast<std::uint8_t>(word >> 32), static_cast<std::uint32_t>(word)});
    }
    return validate(std::move(program));
}

std::string Filter::to_text() const {
    std::string text;
    for (const Instruction& step : program_) {
        text += fmt::format("{:04x}{:02x}{:02x}{:08x}", step.code, step.if_true, step.if_false, step.constant);
    }
    return text;
}

bool Filter::accepts(const Pieces& packet) const {
    if (program_.empty()) {
        return true;
    }
    Machine machine{packet};
    for (const Instruction* step = program_.data();; ++step) {
        if (BPF_CLASS(step->code) == BPF_RET) {
            return (BPF_RVAL(step->code) == BPF_A ? machine.accumulator : step->constant) != 0;
        }
        if (BPF_CLASS(step->code) == BPF_JMP) {
            step += machine.skipped_by(*step);
        } else if (!machine.execute(*step)) {
            return false;
        }
    }
}

}  // namespace isthmus::capture
