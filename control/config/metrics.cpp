// The `metrics` key.
#include "control/config/sections.hpp"

namespace isthmus::config {
namespace {

constexpr std::uint32_t default_address = 0x7f000001;
constexpr std::uint16_t default_port = 9478;

void read_listening_address(const Value& value, Metrics& metrics) {
    const auto address = IpAddress::parse(value.text());
    if (!address) {
        value.expected("an IPv4 or IPv6 address of this machine, without a port or a prefix length");
    } else if (address->is_multicast() || address->is_limited_broadcast() || address->is_link_local()) {
        value.expected("an address of this machine that is not link-local, or 0.0.0.0 or :: for all of them");
    } else {
        metrics.address = *address;
    }
}

const Keys<Metrics, Metrics> metrics_keys{{
    {"address", read_listening_address, [](Printer& out, const Metrics& metrics) { out.put(metrics.address); }},
    {"port", [](const Value& value, Metrics& metrics) { assign(metrics.port, read_number(value, 1, 0xffff)); },
     [](Printer& out, const Metrics& metrics) { out.put(metrics.port); }},
}};

}  // namespace

void read_metrics(const Value& value, Draft& draft) {
    draft.config.metrics = {value.key().position(), IpAddress::from_ipv4(default_address), default_port};
    metrics_keys.read(value, *draft.config.metrics);
}

void print_metrics(Printer& out, const Config& config) {
    if (config.metrics) {
        metrics_keys.print(out, *config.metrics);
    }
}

}  // namespace isthmus::config
