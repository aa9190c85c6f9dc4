#include "cli/decode/payload.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace isthmus::decoder {
namespace {

struct Name {
    unsigned code;
    std::string_view text;
};
using Names = std::span<const Name>;

std::string name_of(unsigned code, Names names, std::string_view field) {
    const auto name = std::ranges::find(names, code, &Name::code);
    return name != names.end() ? std::string{name->text} : fmt::format("{} {:#04x}", field, code);
}

constexpr auto ether_types = std::to_array<Name>({{0x0800, "IPv4"}, {0x0806, "ARP"}, {0x86dd, "IPv6"}});

constexpr auto ip_protocols = std::to_array<Name>({{1, "ICMP"}, {2, "IGMP"}, {6, "TCP"}, {17, "UDP"}, {58, "ICMPv6"}});

constexpr auto methods = std::to_array<Name>({
    {0x01, "Get"},
    {0x02, "Set"},
    {0x03, "Send"},
    {0x05, "Trap"},
    {0x06, "Report"},
    {0x07, "TrapRepress"},
    {0x12, "GetTable"},
    {0x15, "Delete"},
    {0x81, "GetResp"},
    {0x86, "ReportResp"},
    {0x92, "GetTableResp"},
    {0x95, "DeleteResp"},
});

constexpr auto sm_attributes = std::to_array<Name>({
    {0x02, "Notice"},
    {0x10, "NodeDescription"},
    {0x11, "NodeInfo"},
    {0x12, "SwitchInfo"},
    {0x14, "GUIDInfo"},
    {0x15, "PortInfo"},
    {0x16, "P_KeyTable"},
    {0x20, "SMInfo"},
});

constexpr auto sa_attributes = std::to_array<Name>({
    {0x01, "ClassPortInfo"},
    {0x02, "Notice"},
    {0x03, "InformInfo"},
    {0x35, "PathRecord"},
    {0x38, "MCMemberRecord"},
});

constexpr auto cm_attributes = std::to_array<Name>({
    {0x10, "REQ"},
    {0x11, "MRA"},
    {0x12, "REJ"},
    {0x13, "REP"},
    {0x14, "RTU"},
    {0x15, "DREQ"},
    {0x16, "DREP"},
    {0x17, "SIDR_REQ"},
    {0x18, "SIDR_REP"},
    {0x19, "LAP"},
    {0x1a, "APR"},
});

struct ManagementClass {
    std::string name;
    Names attributes;
};

ManagementClass management_class(std::uint8_t code) {
    switch (code) {
    case 0x01:
        return {"SM", sm_attributes};
    case 0x03:
        return {"SA", sa_attributes};
    case 0x07:
        return {"CM", cm_attributes};
    case 0x81:
        return {"directed SM", sm_attributes};
    default:
        return {fmt::format("class {:#04x}", code)};
    }
}

template <class IpHeader>
std::optional<IpSummary> read_ip(Bytes message, unsigned version) {
    const auto* ip = header_at<IpHeader>(message, sizeof(IpoibHeader));
    if (ip == nullptr || ip->version() != version) {
        return std::nullopt;
    }
    return IpSummary{ip->source_address(), ip->destination_address(), ip->protocol};
}

}  // namespace

std::optional<IpoibSummary> read_ipoib(Bytes message) {
    const auto* header = header_at<IpoibHeader>(message);
    if (header == nullptr) {
        return std::nullopt;
    }
    IpoibSummary summary{EtherType{header->ether_type.value()}};
    if (summary.ether_type == EtherType::ipv4) {
        summary.ip = read_ip<Ipv4Header>(message, 4);
    } else if (summary.ether_type == EtherType::ipv6) {
        summary.ip = read_ip<Ipv6Header>(message, 6);
    }
    return summary;
}

std::optional<IpoibSummary> guess_ipoib(Bytes message) {
    const auto* header = header_at<IpoibHeader>(message);
    if (header == nullptr || header->reserved.value() != 0) {
        return std::nullopt;
    }
    const auto summary = read_ipoib(message);
    return summary->ip || summary->ether_type == EtherType::arp ? summary : std::nullopt;
}

std::string to_string(const MadHeader& mad) {
    const auto [name, attributes] = management_class(mad.management_class);
    const std::string text = fmt::format("{} {} {}", name, name_of(mad.method, methods, "method"),
                                         name_of(mad.attribute.value(), attributes, "attribute"));
    return mad.status.value() == 0 ? text : fmt::format("{} status {:#06x}", text, mad.status.value());
}

std::string to_string(const IpoibSummary& ipoib) {
    if (const auto& ip = ipoib.ip) {
        return fmt::format("IPoIB {} > {} {}", to_string(ip->source), to_string(ip->destination),
                           name_of(static_cast<unsigned>(ip->protocol), ip_protocols, "protocol"));
    }
    return "IPoIB " + name_of(static_cast<unsigned>(ipoib.ether_type), ether_types, "EtherType");
}

}  // namespace isthmus::decoder
