#include "lib/ping/echo.hpp"

#include <algorithm>
#include <random>

#include "lib/net/checksum.hpp"
#include "lib/net/icmp.hpp"

namespace isthmus::ping {
namespace {

constexpr int any_code = -1;

struct ErrorName {
    Family family;
    std::uint8_t type;
    int code;
    std::string_view name;
};

// RFC 792, RFC 1812 section 5.2.7.1 and RFC 4443. The first that fits counts.
constexpr std::array error_names{
    ErrorName{Family::ipv4, 3, 0, "no_route"},
    ErrorName{Family::ipv4, 3, 1, "host_unreachable"},
    ErrorName{Family::ipv4, 3, 4, "too_big"},
    ErrorName{Family::ipv4, 3, 9, "prohibited"},
    ErrorName{Family::ipv4, 3, 10, "prohibited"},
    ErrorName{Family::ipv4, 3, 13, "prohibited"},
    ErrorName{Family::ipv4, 3, any_code, "unreachable"},
    ErrorName{Family::ipv4, 11, any_code, "time_exceeded"},
    ErrorName{Family::ipv4, 12, any_code, "parameter_problem"},
    ErrorName{Family::ipv6, 1, 0, "no_route"},
    ErrorName{Family::ipv6, 1, 1, "prohibited"},
    ErrorName{Family::ipv6, 1, 2, "beyond_scope"},
    ErrorName{Family::ipv6, 1, 3, "host_unreachable"},
    ErrorName{Family::ipv6, 1, any_code, "unreachable"},
    ErrorName{Family::ipv6, 2, any_code, "too_big"},
    ErrorName{Family::ipv6, 3, any_code, "time_exceeded"},
    ErrorName{Family::ipv6, 4, any_code, "parameter_problem"},
};

/// Empty if it is no error.
std::string_view name_error(Family family, const IcmpHeader& header) {
    const auto* const found = std::ranges::find_if(error_names, [&](const ErrorName& each) {
        return each.family == family && each.type == header.type && (each.code == any_code || each.code == header.code);
    });
    return found == error_names.end() ? std::string_view{} : found->name;
}

const IcmpHeader* header_of(const IpPacket& packet) {
    return packet.is_icmp() && !packet.is_later_fragment ? header_at<IcmpHeader>(packet.payload) : nullptr;
}

// A quote is cut short, so its header is made to say so.
std::optional<std::uint32_t> token_in_quote(Family family, Bytes quote) {
    if (quote.size() < smallest_size(family)) {
        return std::nullopt;
    }
    Buffer whole(quote.begin(), quote.end());
    if (family == Family::ipv4) {
        store(&whole[offsetof(Ipv4Header, total_length)], Be16{static_cast<std::uint16_t>(whole.size())});
    } else {
        store(&whole[offsetof(Ipv6Header, payload_length)],
              Be16{static_cast<std::uint16_t>(whole.size() - sizeof(Ipv6Header))});
    }
    const auto quoted = parse_ip(whole);
    const IcmpHeader* const header = quoted && quoted->family() == family ? header_of(*quoted) : nullptr;
    if (header == nullptr || header->type != echo_request_type(family)) {
        return std::nullopt;
    }
    return header->argument.value();
}

Buffer message_of(const Echo& echo) {
    const Family family = echo.destination.family();
    Buffer message(sizeof(IcmpHeader) + echo.size - smallest_size(family));
    std::ranges::generate(message, std::minstd_rand{echo.token});
    store(message.data(), IcmpHeader{.type = echo_request_type(family), .argument = echo.token});
    return message;
}

}  // namespace

Buffer build_request(const Echo& echo) {
    const bool is_ipv4 = echo.destination.is_ipv4();
    Buffer packet = build_ip({.source = echo.source,
                              .destination = echo.destination,
                              .identification = static_cast<std::uint16_t>(echo.token)},
                             is_ipv4 ? IpProtocol::icmp : IpProtocol::icmpv6, message_of(echo));
    if (is_ipv4 && echo.dont_fragment) {
        auto ip = load<Ipv4Header>(packet.data());
        ip.fragment = Ipv4Header::dont_fragment;
        set_checksum(ip);
        store(packet.data(), ip);
    }
    return packet;
}

std::optional<std::uint32_t> token_in(const IpPacket& packet) {
    const IcmpHeader* const header = header_of(packet);
    if (header == nullptr) {
        return std::nullopt;
    }
    if (header->type == echo_reply_type(packet.family())) {
        return header->argument.value();
    }
    if (name_error(packet.family(), *header).empty() || !packet.has_valid_message()) {
        return std::nullopt;
    }
    return token_in_quote(packet.family(), packet.payload.subspan(sizeof(IcmpHeader)));
}

Answer judge(const IpPacket& packet, const Echo& echo) {
    const auto header = load<IcmpHeader>(packet.payload.data());
    if (header.type == echo_reply_type(packet.family())) {
        const Buffer sent = message_of(echo);
        const bool is_intact = packet.has_valid_message() && std::ranges::equal(packet.payload.subspan(sizeof header),
                                                                                Bytes{sent}.subspan(sizeof header));
        return {is_intact ? Answer::Kind::reply : Answer::Kind::corrupt};
    }
    Answer answer{Answer::Kind::error, name_error(packet.family(), header)};
    if (answer.error == "too_big") {
        const std::uint32_t mtu = header.argument.value();
        answer.mtu = packet.family() == Family::ipv4 ? mtu & UINT16_MAX : std::min<std::uint32_t>(mtu, UINT16_MAX);
    }
    return answer;
}

}  // namespace isthmus::ping
