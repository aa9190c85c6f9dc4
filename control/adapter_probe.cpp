#include "control/adapter_probe.hpp"

#include "dataplane/verbs/adapter.hpp"

namespace isthmus {

std::optional<config::AdapterFacts> probe_adapter(const AdapterName& name) {
    const auto opened = verbs::Adapter::open(name);
    if (!opened) {
        return std::nullopt;
    }
    const verbs::Adapter& adapter = **opened;
    return config::AdapterFacts{adapter.name(), adapter.link_layer(),
                                adapter.link_layer() == LinkLayer::ethernet ? adapter.ethernet_mtu() : 0};
}

}  // namespace isthmus
