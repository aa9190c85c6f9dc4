#pragma once

#include <functional>

#include "lib/ib/adapter_name.hpp"
#include "lib/ib/management.hpp"

namespace isthmus::config {

/// What a verbs port's adapter decides, and the file does not say.
struct AdapterFacts {
    AdapterName name;  // by device and number
    LinkLayer link_layer{};
    unsigned ethernet_mtu = 0;  // on RoCE
};

/// Gives nothing for an adapter that is not there. The checks that need its facts are then left out.
using AdapterProbe = std::function<std::optional<AdapterFacts>(const AdapterName&)>;

}  // namespace isthmus::config
