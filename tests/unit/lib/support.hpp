#pragma once

#include <gmock/gmock.h>

#include <isthmus/icrc.hpp>

#include "lib/ib/header_template.hpp"
#include "lib/net/ip_packet.hpp"
#include "lib/net/link_address.hpp"

namespace isthmus::test {

inline IpAddress ip(std::string_view text) {
    return IpAddress::parse(text).value();
}

inline Gid gid(std::string_view text) {
    return ip(text).gid();
}

inline Prefix prefix(std::string_view text) {
    return Prefix::parse(text).value();
}

inline MacAddress mac(std::uint8_t last) {
    return {{2, 0, 0, 0, 0, last}};
}

/// Spaces are ignored.
inline Buffer from_hex(std::string text) {
    std::erase(text, ' ');
    Buffer bytes;
    for (std::size_t i = 0; i < text.size(); i += 2) {
        bytes.push_back(std::stoul(text.substr(i, 2), nullptr, 16));
    }
    return bytes;
}

inline Buffer roce_frame(const GidKey& source, const AddressVector& to, const DatagramRoute& route, Bytes payload) {
    const auto headers = HeaderTemplate::for_roce(source, to, route);
    Buffer frame(HeaderTemplate::headroom);
    append(frame, payload);
    headers.write(frame.data() + HeaderTemplate::headroom, payload.size(), 0x123, Psn{5});
    frame.erase(frame.begin(), frame.begin() + HeaderTemplate::headroom - headers.size());
    frame.resize(frame.size() + HeaderTemplate::pad_for(payload.size()));
    append(frame, Icrc{headers.network_type(), Bytes{frame}.subspan(headers.link_header_size())}.trailer());
    return frame;
}

/// The actions of one type, in order.
template <class Action, class Actions>
std::vector<Action> only(const Actions& actions) {
    std::vector<Action> found;
    for (const auto& action : actions) {
        if (const auto* wanted = std::get_if<Action>(&action)) {
            found.push_back(*wanted);
        }
    }
    return found;
}

}  // namespace isthmus::test
