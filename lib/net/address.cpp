#include "lib/net/address.hpp"

#include <arpa/inet.h>

#include <charconv>

namespace isthmus {

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
    if (text.find('\0') != std::string_view::npos) {
        return std::nullopt;
    }
    const std::string terminated{text};
    if (Be32 ipv4; inet_pton(AF_INET, terminated.c_str(), &ipv4) == 1) {
        return from_ipv4(ipv4);
    }
    if (IpAddress ipv6; inet_pton(AF_INET6, terminated.c_str(), ipv6.bytes.data()) == 1) {
        return ipv6;
    }
    return std::nullopt;
}

bool IpAddress::is_unicast() const {
    if (is_multicast()) {
        return false;
    }
    return is_ipv4() ? bytes[12] != 0 && bytes[12] != 127 && !is_limited_broadcast() : to_number(bytes) > 1;
}

std::optional<Prefix> Prefix::parse(std::string_view text) {
    const std::size_t slash = text.find('/');
    const auto address = IpAddress::parse(text.substr(0, slash));
    if (slash == std::string_view::npos || !address) {
        return std::nullopt;
    }
    int length = 0;
    const char* const last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + slash + 1, last, length);
    if (error != std::errc{} || end != last || length < 0) {
        return std::nullopt;
    }
    if (address->is_ipv4() && text.find(':') != std::string_view::npos) {
        length -= 96;  // written as a GID
    }
    if (length < 0 || length > host(*address).length) {
        return std::nullopt;
    }
    return Prefix{*address, static_cast<std::uint8_t>(length)};
}

Prefix Prefix::network() const {
    return {{to_bytes(to_number(address.bytes) & leading_ones<Uint128>(gid_length()))}, length};
}

bool Prefix::contains(const IpAddress& other) const {
    return other.family() == address.family() && Prefix{other, length}.network() == network();
}

std::optional<IpAddress> Prefix::broadcast() const {
    if (!address.is_ipv4() || length >= 31) {
        return std::nullopt;
    }
    return IpAddress::from_ipv4(address.ipv4().value() | ~leading_ones<std::uint32_t>(length));
}

std::string to_string(const IpAddress& address) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return inet_ntop(address.is_ipv4() ? AF_INET : AF_INET6, address.wire().data(), text.data(), text.size());
}

std::string to_string(const Prefix& prefix) {
    return to_string(prefix.address) + "/" + std::to_string(prefix.length);
}

}  // namespace isthmus
