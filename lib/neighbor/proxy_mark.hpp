// How gateways that proxy know each other's ARP and ND, so that none takes another for a host. The mark is six bytes
// where hosts do not look: the end of an ARP request's target link address, or ND's nonce option (RFC 3971).
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace isthmus {

enum class ProxyMark : std::uint8_t {
    none,
    gateway,    // no other gateway answers this for a host, or learns a host from it
    roll_call,  // the same, and its target is a host on another side of the sender
};

using ProxyMarkBytes = std::array<std::uint8_t, 6>;

constexpr ProxyMarkBytes wire_form(ProxyMark mark) {
    return {0x02, 'i', 's', 't', 'h', static_cast<std::uint8_t>(mark)};
}

/// From a field of any size.
constexpr ProxyMark mark_in(std::span<const std::uint8_t> field) {
    for (const ProxyMark mark : {ProxyMark::gateway, ProxyMark::roll_call}) {
        if (const ProxyMarkBytes bytes = wire_form(mark);
            field.size() >= bytes.size() && std::ranges::equal(field.last(bytes.size()), bytes)) {
            return mark;
        }
    }
    return ProxyMark::none;
}

}  // namespace isthmus
