#include "lib/ib/opcodes.hpp"

#include <fmt/format.h>

namespace isthmus {
namespace {

using enum Extension;

constexpr unsigned service_shift = 5;
constexpr std::uint8_t congestion_notification = 0x81;

// Sets of services, as bit masks.
constexpr unsigned bit_of(Service service) {
    return 1U << static_cast<unsigned>(service);
}
constexpr unsigned rc = bit_of(Service::rc);
constexpr unsigned uc = bit_of(Service::uc);
constexpr unsigned rd = bit_of(Service::rd);
constexpr unsigned ud = bit_of(Service::ud);
constexpr unsigned xrc = bit_of(Service::xrc);

enum class Role : std::uint8_t { starts_send, request, response };

/// An opcode's low five bits, which mean the same in every service that has them.
struct Operation {
    std::uint8_t code;
    std::string_view name;
    Role role;
    unsigned services;
    Extensions extensions;
};

constexpr auto operations = std::to_array<Operation>({
    {0x00, "Send First", Role::starts_send, rc | uc | rd | xrc, {}},
    {0x01, "Send Middle", Role::request, rc | uc | rd | xrc, {}},
    {0x02, "Send Last", Role::request, rc | uc | rd | xrc, {}},
    {0x03, "Send Last with Immediate", Role::request, rc | uc | rd | xrc, {immediate}},
    {0x04, "Send Only", Role::starts_send, rc | uc | rd | ud | xrc, {}},
    {0x05, "Send Only with Immediate", Role::starts_send, rc | uc | rd | ud | xrc, {immediate}},
    {0x06, "Write First", Role::request, rc | uc | rd | xrc, {reth}},
    {0x07, "Write Middle", Role::request, rc | uc | rd | xrc, {}},
    {0x08, "Write Last", Role::request, rc | uc | rd | xrc, {}},
    {0x09, "Write Last with Immediate", Role::request, rc | uc | rd | xrc, {immediate}},
    {0x0a, "Write Only", Role::request, rc | uc | rd | xrc, {reth}},
    {0x0b, "Write Only with Immediate", Role::request, rc | uc | rd | xrc, {reth, immediate}},
    {0x0c, "Read Request", Role::request, rc | rd | xrc, {reth}},
    {0x0d, "Read Response First", Role::response, rc | rd | xrc, {aeth}},
    {0x0e, "Read Response Middle", Role::response, rc | rd | xrc, {}},
    {0x0f, "Read Response Last", Role::response, rc | rd | xrc, {aeth}},
    {0x10, "Read Response Only", Role::response, rc | rd | xrc, {aeth}},
    {0x11, "Acknowledge", Role::response, rc | rd | xrc, {aeth}},
    {0x12, "Atomic Acknowledge", Role::response, rc | rd | xrc, {aeth, atomic_ack_eth}},
    {0x13, "Compare and Swap", Role::request, rc | rd | xrc, {atomic_eth}},
    {0x14, "Fetch and Add", Role::request, rc | rd | xrc, {atomic_eth}},
    {0x15, "Resync", Role::request, rd, {}},
    {0x16, "Send Last with Invalidate", Role::request, rc | xrc, {ieth}},
    {0x17, "Send Only with Invalidate", Role::starts_send, rc | xrc, {ieth}},
    {0x1c, "Flush", Role::request, rc, {feth, reth}},
    {0x1d, "Atomic Write", Role::request, rc, {reth}},
});

constexpr OpcodeInfo combine(Service service, const Operation& operation) {
    Extensions extensions = operation.extensions;
    const bool is_request = operation.role != Role::response;
    if (service == Service::rd) {
        extensions.add(rdeth);
    }
    if (is_request && (service == Service::rd || service == Service::ud)) {
        extensions.add(deth);
    }
    if (is_request && service == Service::xrc) {
        extensions.add(xrceth);
    }
    return {service, operation.name, extensions, operation.role == Role::starts_send};
}

constexpr auto opcodes = [] {
    std::array<std::optional<OpcodeInfo>, 256> table{};
    for (const Service service : {Service::rc, Service::uc, Service::rd, Service::ud, Service::xrc}) {
        for (const Operation& operation : operations) {
            if ((operation.services & bit_of(service)) != 0) {
                table[static_cast<unsigned>(service) << service_shift | operation.code] = combine(service, operation);
            }
        }
    }
    table[congestion_notification] = OpcodeInfo{Service::congestion, "Notification", {cnp_reserved}};
    return table;
}();

}  // namespace

const OpcodeInfo* find_opcode(Opcode opcode) {
    const auto& entry = opcodes[static_cast<std::size_t>(opcode)];
    return entry ? &*entry : nullptr;
}

std::string to_string(Opcode opcode) {
    constexpr std::array services{"RC", "UC", "RD", "UD", "Congestion", "XRC"};
    const OpcodeInfo* info = find_opcode(opcode);
    return info != nullptr ? fmt::format("{} {}", services.at(static_cast<std::size_t>(info->service)), info->operation)
                           : fmt::format("Unknown 0x{:02x}", static_cast<unsigned>(opcode));
}

}  // namespace isthmus
