#include <arpa/inet.h>
#include <fmt/format.h>

#include <isthmus/types.hpp>

#include "lib/base/text.hpp"

namespace isthmus {

std::string to_string(Qpn qpn) {
    return fmt::format("0x{:06x}", qpn.value);
}

std::string to_string(Pkey pkey) {
    return fmt::format("0x{:04x}", pkey.value);
}

std::string to_string(Qkey qkey) {
    return fmt::format("0x{:08x}", qkey.value);
}

std::string to_string(const Gid& gid) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return inet_ntop(AF_INET6, gid.bytes.data(), text.data(), text.size());
}

std::string to_string(const MacAddress& mac) {
    return to_colon_hex(mac.bytes);
}

std::string to_string(RoceVersion version) {
    return version == RoceVersion::v1 ? "v1" : "v2";
}

std::string to_string(NetworkType type) {
    constexpr std::array names{"InfiniBand", "RoCEv1", "RoCEv2/IPv4", "RoCEv2/IPv6"};
    return names.at(static_cast<std::size_t>(type));
}

}  // namespace isthmus
