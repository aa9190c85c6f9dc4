#pragma once

#include "cli/answers.hpp"
#include "cli/probe_commands.hpp"
#include "lib/net/address.hpp"

namespace isthmus::cli {

/// The packet of `ping` or `explain`, as far as it can be checked without the gateway.
struct PacketRequest {
    IpAddress address;
    Json fields;
};

/// An address may end in "%INTERFACE", which stands for --interface.
Result<PacketRequest> make_packet_request(const std::string& command, const PacketOptions& options);

}  // namespace isthmus::cli
