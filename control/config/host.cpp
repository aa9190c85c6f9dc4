// The keys that tie the gateway to the machine's own stack: `host-interface` and `kernel-table`.
#include <algorithm>

#include "control/config/sections.hpp"

namespace isthmus::config {
namespace {

constexpr std::size_t longest_device_name = 15;
constexpr std::uint32_t main_table = 254;
constexpr std::uint32_t local_table = 255;

struct VrfKeysDraft {
    Draft& root;
    std::size_t index = 0;
};

// The machine has one stack for all of them, which could not tell whose packet it answers.
void check_addresses_differ(const Value& place, const InterfaceDraft& draft) {
    const Config& config = draft.root.config;
    for (const Prefix& own : draft.interface.addresses) {
        for (const VrfDraft& vrf : draft.root.vrfs) {
            const auto owner = vrf.own_addresses.find(own.address);
            if (owner == vrf.own_addresses.end() || owner->second == draft.index) {
                continue;
            }
            const Interface& other = config.interfaces[owner->second];
            if (!other.host_interface.empty() && other.vrf != draft.interface.vrf) {
                place.error("host interface {} already gives {} to the machine; only one of them can have one",
                            quote(other.host_interface), to_string(own.address));
                return;
            }
        }
    }
}

void read_kernel_table(const Value& value, VrfKeysDraft& draft) {
    const std::string word = lower_case(value.text());
    std::optional<std::uint32_t> table = main_table;
    if (word != "main") {
        table = word.empty() || word[0] < '0' || word[0] > '9'
                    ? value.expected("the number of a routing table, or main")
                    : read_number(value, 1, UINT32_MAX);
    }
    if (table == local_table) {
        table = value.error("table 255 holds the machine's own addresses; choose another");
    }
    Vrf& vrf = draft.root.config.vrfs[draft.index];
    vrf.position = value.position();
    vrf.kernel_table = table;
    draft.root.deferred.emplace_back([value, &config = draft.root.config, index = draft.index] {
        const auto serves = [&](const Interface& each) { return each.vrf == index && !each.host_interface.empty(); };
        if (value.report().error_count() == 0 && std::ranges::none_of(config.interfaces, serves)) {
            value.warning("no interface of VRF {} has a 'host-interface', so only routes that discard can be learned",
                          quote(config.vrfs[index].name));
        }
    });
}

const Keys<VrfKeysDraft, Vrf> vrf_keys{
    {{"kernel-table", read_kernel_table, [](Printer& out, const Vrf& vrf) { out.put(vrf.kernel_table); }}}};

}  // namespace

void read_host_interface(const Value& value, InterfaceDraft& draft) {
    const auto name = as_boolean(value) ? value.expected("a name for the device, such as gw-eth0") : read_name(value);
    if (!name) {
        return;
    }
    const std::vector<Interface>& interfaces = draft.root.config.interfaces;
    if (name->size() > longest_device_name) {
        value.error("Linux allows at most {} characters in the name of a device", longest_device_name);
    } else if (*name == "all" || *name == "default") {
        value.error("Linux allows no device to be called {}", quote(*name));
    } else if (const auto other = std::ranges::find(interfaces, *name, &Interface::host_interface);
               other != interfaces.end()) {
        value.error("{} is already the host interface of {}", quote(*name), quote(other->name));
    } else {
        draft.interface.host_interface = *name;
        check_addresses_differ(value, draft);
    }
}

void print_host_interface(Printer& out, const Interface& interface) {
    if (!interface.host_interface.empty()) {
        out.put(interface.host_interface);
    }
}

void read_vrf_keys(const Value& value, std::size_t index, Draft& draft) {
    VrfKeysDraft vrf{draft, index};
    vrf_keys.read(value, vrf);
}

void print_vrf_keys(Printer& out, const Vrf& vrf) {
    vrf_keys.print(out, vrf);
}

}  // namespace isthmus::config
