// A glance at the two payloads that a gateway cares about: management datagrams and IPoIB.
#pragma once

#include <optional>

#include "lib/net/headers.hpp"

namespace isthmus::decoder {

/// What every management datagram begins with.
struct MadHeader {
    std::uint8_t base_version;
    std::uint8_t management_class;
    std::uint8_t class_version;
    std::uint8_t method;
    Be16 status;
    Be16 class_specific;
    Be64 transaction_id;
    Be16 attribute;
    Be16 reserved;
    Be32 attribute_modifier;
};

struct IpSummary {
    IpAddress source;
    IpAddress destination;
    IpProtocol protocol{};
};

struct IpoibSummary {
    EtherType ether_type{};
    std::optional<IpSummary> ip;
};

/// Reads a message that is known to be IPoIB.
std::optional<IpoibSummary> read_ipoib(Bytes message);

/// Reads a message if it looks like IPoIB. Nothing in the transport headers says whether it is.
std::optional<IpoibSummary> guess_ipoib(Bytes message);

/// Such as "SA Get PathRecord".
std::string to_string(const MadHeader& mad);
std::string to_string(const IpoibSummary& ipoib);

}  // namespace isthmus::decoder
