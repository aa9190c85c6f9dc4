// What each BTH opcode is called, and which headers stand between the BTH and the payload.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "lib/ib/extension_headers.hpp"

namespace isthmus {

/// An opcode's top three bits.
enum class Service : std::uint8_t { rc, uc, rd, ud, congestion, xrc };

/// In wire order, which is the same for every opcode.
enum class Extension : std::uint8_t {
    rdeth,
    deth,
    xrceth,
    feth,
    reth,
    atomic_eth,
    aeth,
    atomic_ack_eth,
    immediate,
    ieth,
    cnp_reserved,
};

/// The extension headers of one opcode.
class Extensions {
public:
    constexpr Extensions() = default;
    constexpr Extensions(std::initializer_list<Extension> extensions) {
        for (const Extension extension : extensions) {
            add(extension);
        }
    }

    constexpr void add(Extension extension) { bits_ |= 1U << index_of(extension); }
    constexpr std::size_t size() const { return size_before(sizes.size()); }
    /// Counted from the end of the BTH.
    constexpr std::optional<std::size_t> offset_of(Extension extension) const {
        const std::size_t index = index_of(extension);
        return has(index) ? std::optional{size_before(index)} : std::nullopt;
    }

private:
    static constexpr std::array<std::size_t, 11> sizes{
        4,  // RDETH
        sizeof(Deth),
        4,  // XRCETH
        4,  // FETH
        sizeof(Reth),
        sizeof(AtomicEth),
        sizeof(Aeth),
        sizeof(AtomicAckEth),
        sizeof(ImmediateData),
        sizeof(Ieth),
        16,  // the zeros of a congestion notification
    };

    static constexpr std::size_t index_of(Extension extension) { return static_cast<std::size_t>(extension); }
    constexpr bool has(std::size_t index) const { return ((bits_ >> index) & 1) != 0; }
    constexpr std::size_t size_before(std::size_t end) const {
        std::size_t size = 0;
        for (std::size_t index = 0; index < end; ++index) {
            size += has(index) ? sizes[index] : 0;
        }
        return size;
    }

    std::uint16_t bits_ = 0;
};

struct OpcodeInfo {
    Service service{};
    std::string_view operation;
    Extensions extensions;
    bool starts_send = false;  // its payload is the beginning of a Send message
};

/// Null for an opcode that is reserved or a manufacturer's own.
const OpcodeInfo* find_opcode(Opcode opcode);

/// Such as "RC Send Only".
std::string to_string(Opcode opcode);

}  // namespace isthmus
