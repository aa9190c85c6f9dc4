#pragma once

#include "control/ip/interface.hpp"

namespace isthmus {

/// The source of the interface's IGMP or MLD messages. Unspecified if it has no address of that version.
inline IpAddress group_message_source(const Interface& interface, Family family) {
    const IpAddress any_link_local{{0xfe, 0x80}};
    const IpAddress none = IpAddress::unspecified(family);
    return interface.source_for(family == Family::ipv4 ? none : any_link_local).value_or(none);
}

}  // namespace isthmus
