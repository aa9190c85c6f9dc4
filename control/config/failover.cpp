// The `failover` section.
#include "control/config/failover.hpp"

#include <algorithm>

#include "control/config/sections.hpp"

namespace isthmus::config {
namespace {

/// Where a virtual address must be unique: in its VRF, or if it is link-local on its interface.
using Claim = std::pair<std::size_t, IpAddress>;

struct GroupDraft {
    Draft& root;
    FailoverGroup& group;
    std::map<Claim, std::string>& claims;  // to the names of groups
};

/// Null if there is none, which has been reported.
const InterfaceDraft* find_interface(const Value& name, const GroupDraft& draft) {
    const auto index = draft.root.interface_names.resolve(name);
    return index ? &draft.root.interfaces[*index] : nullptr;
}

void read_election_interface(const Value& value, GroupDraft& draft) {
    const InterfaceDraft* const found = find_interface(value, draft);
    if (found != nullptr && found->is_on_fabric()) {
        value.error(
            "{} is IPoIB; elect over an Ethernet interface, as an outage of the subnet manager could make two masters, "
            "and list {} under 'addresses'",
            quote(value.text()), quote(value.text()));
    } else if (found != nullptr) {
        draft.group.interface = found->interface.name;
    }
}

void read_interval(const Value& value, GroupDraft& draft) {
    const auto interval = read_duration(value);
    if (interval && (*interval > vrrp::longest_interval || *interval % vrrp::interval_unit != Duration{})) {
        value.expected("a multiple of 10ms up to 40950ms, which is what VRRP carries");
    } else {
        assign(draft.group.election.interval, interval);
    }
}

void read_preempt_delay(const Value& value, GroupDraft& draft) {
    assign(draft.group.election.preempt_delay, read_duration(value));
    if (!draft.group.election.preempts) {
        value.key().warning("'preempt-delay' has no effect while 'preempt' is false");
    }
}

void print_preempt_delay(Printer& out, const FailoverGroup& group) {
    if (group.election.preempt_delay != Duration{}) {
        out.put(format_duration(group.election.preempt_delay));
    }
}

/// fe80::200:5eff:fe00:2ID, which both gateways arrive at.
IpAddress default_link_local(std::uint8_t id) {
    return {{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0x02, 0x00, 0x5e, 0xff, 0xfe, 0x00, 0x02, id}};
}

void claim(const Value& place, const IpAddress& address, const InterfaceDraft& on, GroupDraft& draft) {
    if (on.is_own(address)) {
        place.error("{} is this gateway's own address; a virtual one belongs to neither gateway", to_string(address));
    } else if (on.is_vrf_known) {
        const Claim key{address.is_link_local() ? on.index : on.interface.vrf, address};
        if (const auto [owner, is_new] = draft.claims.try_emplace(key, draft.group.name); !is_new) {
            place.error("{} is already a virtual address of group {}", to_string(address), quote(owner->second));
        }
    }
}

// The gateway resolves its neighbours from an address of its own, also while it is a backup.
bool check_subnet(const Value& place, const IpAddress& address, const InterfaceDraft& on) {
    const std::vector<Prefix>& own = on.interface.addresses;
    const auto subnet = std::ranges::find_if(own, [&](const Prefix& each) { return each.contains(address); });
    if (subnet == own.end() && !address.is_link_local()) {
        // An address that could not be read has left a subnet of everything, and an error of its own.
        if (!on.on_link.find(IpAddress::unspecified(address.family())) || place.report().error_count() == 0) {
            place.error("{} is in no subnet of interface {}; give the interface an address of its own there",
                        to_string(address), quote(on.interface.name));
        }
        return false;
    }
    if (subnet != own.end() && subnet->broadcast() &&
        (address == subnet->broadcast() || address == subnet->network().address)) {
        place.error("{} is no host's address in {}", to_string(address), to_string(subnet->network()));
        return false;
    }
    return true;
}

void read_addresses_on(const Value& list, const InterfaceDraft& on, GroupDraft& draft) {
    std::vector<IpAddress>& addresses = draft.group.addresses[on.interface.name];
    const std::vector<Value> items = list.items(max_virtual_addresses);
    if (items.empty()) {
        list.key().error("interface {} has no virtual address; to depend on it all the same, list it under 'track'",
                         quote(on.interface.name));
    }
    for (const Value& item : items) {
        if (const auto address = read_address(item);
            address && check_family(item, *address, on) && check_subnet(item, *address, on)) {
            claim(item, *address, on, draft);
            addresses.push_back(*address);
        }
    }
    // Hosts know an IPv6 router by its link-local address (RFC 9568 section 5.2.9).
    if (!std::ranges::all_of(addresses, &IpAddress::is_ipv4) &&
        std::ranges::none_of(addresses, &IpAddress::is_link_local) && draft.group.id != 0) {
        if (addresses.size() == max_virtual_addresses) {
            list.key().error("the limit of {} addresses leaves no room for the link-local one", max_virtual_addresses);
        }
        addresses.push_back(default_link_local(draft.group.id));
        claim(list.key(), addresses.back(), on, draft);
    }
    std::ranges::stable_sort(addresses, {},
                             [](const IpAddress& each) { return std::pair{each.family(), !each.is_link_local()}; });
}

void read_addresses(const Value& value, GroupDraft& draft) {
    for (const Value& entry : value.entries()) {
        if (const InterfaceDraft* const on = find_interface(entry.key(), draft)) {
            read_addresses_on(entry, *on, draft);
        }
    }
}

void print_addresses(Printer& out, const FailoverGroup& group) {
    out.map([&] {
        for (const auto& [interface, addresses] : group.addresses) {
            out.key(interface);
            out.list(addresses);
        }
    });
}

void read_tracked(const Value& value, GroupDraft& draft) {
    for (const Value& item : value.items()) {
        if (const InterfaceDraft* const found = find_interface(item, draft)) {
            draft.group.tracked.insert(found->interface.name);
        }
    }
}

/// A master needs its fabric, also if it has no virtual address there.
void track_fabrics(GroupDraft& draft) {
    const std::vector<Interface>& all = draft.root.config.interfaces;
    const auto has_address = [&](const Interface& each) {
        return each.ipoib && draft.group.addresses.contains(each.name);
    };
    if (std::ranges::any_of(all, has_address)) {
        return;
    }
    const std::size_t vrf = std::ranges::find(all, draft.group.interface, &Interface::name)->vrf;
    for (const Interface& each : all) {
        if (each.ipoib && each.vrf == vrf) {
            draft.group.tracked.insert(each.name);
        }
    }
}

const Keys<GroupDraft, FailoverGroup> failover_group_keys{{
    {"interface", read_election_interface, [](Printer& out, const FailoverGroup& group) { out.put(group.interface); }},
    {"id", [](const Value& value, GroupDraft& draft) { assign(draft.group.id, read_number(value, 1, 255)); },
     [](Printer& out, const FailoverGroup& group) { out.put(group.id); }},
    {"priority",
     [](const Value& value, GroupDraft& draft) { assign(draft.group.election.priority, read_number(value, 1, 254)); },
     [](Printer& out, const FailoverGroup& group) { out.put(group.election.priority); }},
    {"interval", read_interval,
     [](Printer& out, const FailoverGroup& group) { out.put(format_duration(group.election.interval)); }},
    {"preempt",
     [](const Value& value, GroupDraft& draft) { assign(draft.group.election.preempts, read_boolean(value)); },
     [](Printer& out, const FailoverGroup& group) { out.put_boolean(group.election.preempts); }},
    {"preempt-delay", read_preempt_delay, print_preempt_delay},
    {"virtual-mac",
     [](const Value& value, GroupDraft& draft) { assign(draft.group.has_virtual_mac, read_boolean(value)); },
     [](Printer& out, const FailoverGroup& group) { out.put_boolean(group.has_virtual_mac); }},
    {"addresses", read_addresses, print_addresses},
    {"track", read_tracked, [](Printer& out, const FailoverGroup& group) { out.list(group.tracked); }},
}};

void read_group(const Value& value, std::span<const FailoverGroup> earlier, GroupDraft& draft) {
    const FailoverGroup& group = draft.group;
    const Section section = failover_group_keys.read(value, draft);
    section.require(value.key(), "interface", "name the Ethernet interface that both gateways are on");
    section.require(value.key(), "id", "give both gateways the same number, from 1 to 255");
    section.require(value.key(), "addresses", "list the virtual addresses by interface");
    if (group.interface.empty()) {
        return;
    }
    if (section.find("track") == nullptr) {
        track_fabrics(draft);
    }
    if (const Value* const addresses = section.find("addresses");
        addresses != nullptr && section.is_sound({"addresses"}) && !group.addresses.contains(group.interface)) {
        addresses->key().error("VRRP needs a virtual address on {}, where the master is elected",
                               quote(group.interface));
    }
    const auto rival = std::ranges::find_if(earlier, [&](const auto& other) { return other.is_same_election(group); });
    if (rival != earlier.end() && group.id != 0) {
        section.find("id")->error("group {} already has id {} on interface {}", quote(rival->name), group.id,
                                  quote(group.interface));
    }
}

}  // namespace

void read_failover(const Value& value, Draft& draft) {
    Failover failover;
    std::map<Claim, std::string> claims;
    for (const Value& entry : Names{"failover group", max_failover_groups}.declare(value)) {
        FailoverGroup group{.name = std::string{entry.key().text()}};
        GroupDraft group_draft{draft, group, claims};
        read_group(entry, failover.groups, group_draft);
        failover.groups.push_back(std::move(group));
    }
    if (!failover.groups.empty()) {
        draft.config.failover = std::make_shared<const Failover>(std::move(failover));
    }
}

void print_failover(Printer& out, const Config& config) {
    if (config.failover) {
        out.by_name(config.failover->groups,
                    [&](const FailoverGroup& group) { failover_group_keys.print(out, group); });
    }
}

}  // namespace isthmus::config
