#include "dataplane/access/classifier.hpp"

#include <rte_acl.h>

#include <algorithm>

#include "dataplane/burst.hpp"
#include "dataplane/dpdk/allocation.hpp"

namespace isthmus {
namespace {

template <class Header>
constexpr Family family_of = std::is_same_v<Header, Ipv4Header> ? Family::ipv4 : Family::ipv6;
template <class Header>
constexpr std::size_t place_of = family_of<Header> == Family::ipv4 ? 0 : 1;
template <class Header>
constexpr std::size_t address_words = sizeof(Header::source) / 4;

/// A rule as the library takes it: the kind, the words of both addresses, and the two ports.
template <class Header>
struct Entry {
    static constexpr std::size_t field_count = 1 + 2 * address_words<Header> + 2;

    rte_acl_rule_data data;
    std::array<rte_acl_field, field_count> fields;
};

template <class Header>
rte_acl_config layout() {
    using Key = AccessKey<Header>;
    rte_acl_config config{.num_categories = 1};
    // After the first byte, the library reads four at a time.
    const auto add = [&](std::uint8_t type, std::uint8_t size, std::uint32_t offset) {
        const auto index = static_cast<std::uint8_t>(config.num_fields++);
        config.defs[index] = {type, size, index, static_cast<std::uint8_t>(offset / 4), offset};
    };
    add(RTE_ACL_FIELD_TYPE_BITMASK, 1, offsetof(Key, kind));
    for (std::uint32_t offset = offsetof(Key, source); offset < offsetof(Key, source_port); offset += 4) {
        add(RTE_ACL_FIELD_TYPE_MASK, 4, offset);
    }
    add(RTE_ACL_FIELD_TYPE_RANGE, 2, offsetof(Key, source_port));
    add(RTE_ACL_FIELD_TYPE_RANGE, 2, offsetof(Key, destination_port));
    return config;
}

rte_acl_field* put_prefix(rte_acl_field* field, const std::optional<Prefix>& prefix, std::size_t words) {
    for (std::size_t word = 0; prefix && word < words; ++word) {
        field[word].value.u32 = load<Be32>(&prefix->address.bytes.at(16 - 4 * (words - word))).value();
        field[word].mask_range.u32 = std::clamp(prefix->length - 32 * static_cast<int>(word), 0, 32);
    }
    return field + words;
}

rte_acl_field* put_range(rte_acl_field* field, const std::optional<PortRange>& range) {
    field->value.u16 = range ? range->first : 0;
    field->mask_range.u16 = range ? range->last : UINT16_MAX;
    return field + 1;
}

template <class Header>
Entry<Header> entry_for(const AccessRule& rule, std::uint32_t number, std::uint8_t kind, std::uint8_t kind_mask) {
    Entry<Header> entry{
        {.category_mask = 1, .priority = RTE_ACL_MAX_PRIORITY - static_cast<int>(number), .userdata = number}};
    entry.fields.fill({{.u64 = 0}, {.u64 = 0}});  // an empty initialiser would clear only a union's first byte
    rte_acl_field* field = entry.fields.data();
    field->value.u8 = kind;
    field->mask_range.u8 = kind_mask;
    field = put_prefix(field + 1, rule.source, address_words<Header>);
    field = put_prefix(field, rule.destination, address_words<Header>);
    const auto first_code = static_cast<std::uint16_t>(rule.icmp_type.value_or(0) << 8);
    const PortRange all_codes{first_code, static_cast<std::uint16_t>(first_code | 0xff)};
    field = put_range(field, rule.icmp_type ? all_codes : rule.source_port);
    put_range(field, rule.destination_port);
    return entry;
}

// The library's time and memory can grow with the square of the rules, or worse. So it gets a long list in parts.
constexpr std::size_t most_rules_in_a_part = 1024;
constexpr std::size_t memory_for_a_rule = 16 << 10;
constexpr std::size_t memory_for_a_part = 64 << 10;

/// Counted from 1.
std::vector<std::uint32_t> numbers_in(std::span<const AccessRule> rules, Family family) {
    std::vector<std::uint32_t> numbers;
    for (std::uint32_t number = 1; number <= rules.size(); ++number) {
        if (rules[number - 1].applies_to(family)) {
            numbers.push_back(number);
        }
    }
    return numbers;
}

}  // namespace

void Classifier::FreeContext::operator()(rte_acl_ctx* context) const {
    rte_acl_free(context);
}

std::size_t Classifier::memory_for(std::span<const AccessRule> rules) {
    std::size_t memory = 0;
    for (const Family family : ip_versions) {
        // A quarter more is for the library's copy of the rules, and for further parts.
        const std::size_t count = numbers_in(rules, family).size();
        memory += count != 0 ? memory_for_a_part + count * memory_for_a_rule * 5 / 4 : 0;
    }
    return memory;
}

Result<std::shared_ptr<const Classifier>> Classifier::compile(std::span<const AccessRule> rules) {
    const auto classifier = std::make_shared<Classifier>();
    std::uint8_t last_code = 0;
    for (const AccessRule& rule : rules) {
        if (rule.protocol && classifier->codes_.at(static_cast<std::size_t>(*rule.protocol)) == 0) {
            classifier->codes_.at(static_cast<std::size_t>(*rule.protocol)) = ++last_code;
        }
    }
    for (std::size_t protocol = 0; protocol < classifier->codes_.size(); ++protocol) {
        if (is_extension(IpProtocol(protocol))) {
            classifier->codes_.at(protocol) = extension_code;
        }
    }
    return classifier->add_parts<Ipv4Header>(rules, numbers_in(rules, Family::ipv4))
        .and_then([&] { return classifier->add_parts<Ipv6Header>(rules, numbers_in(rules, Family::ipv6)); })
        .map([&] { return std::shared_ptr<const Classifier>{classifier}; });
}

template <class Header>
Result<> Classifier::add_parts(std::span<const AccessRule> rules, std::span<const std::uint32_t> numbers) {
    if (numbers.empty()) {
        return {};
    }
    const int status = numbers.size() <= most_rules_in_a_part ? add_part<Header>(rules, numbers) : -ERANGE;
    if (status == -ERANGE && numbers.size() > 1) {
        const std::size_t half = numbers.size() / 2;
        return add_parts<Header>(rules, numbers.first(half)).and_then([&] {
            return add_parts<Header>(rules, numbers.subspan(half));
        });
    }
    if (status == 0) {
        return {};
    }
    return tl::unexpected(Error{status == -ENOMEM ? OutOfDpdkMemory{"its access rules"}.what()
                                                  : "DPDK refuses its access rules: " + system_cause(-status)});
}

template <class Header>
int Classifier::add_part(std::span<const AccessRule> rules, std::span<const std::uint32_t> numbers) {
    static_assert(sizeof(Entry<Header>) == RTE_ACL_RULE_SZ(Entry<Header>::field_count));
    std::vector<Entry<Header>> entries;
    for (const std::uint32_t number : numbers) {
        const AccessRule& rule = rules[number - 1];
        const std::uint8_t code = rule.protocol ? codes_.at(static_cast<std::size_t>(*rule.protocol)) : 0;
        const std::uint8_t state = rule.established ? established : 0;
        const std::uint8_t mask =
            (rule.protocol ? code_bits : 0) | (rule.reads_transport_header() ? later_fragment : 0);
        entries.push_back(entry_for<Header>(rule, number, code | state, mask | state));
        // Later fragments have no ports. They are of no use without the first, which has been judged.
        if (rule.reads_transport_header() && rule.action == AccessAction::allow) {
            entries.push_back(entry_for<Header>({.source = rule.source, .destination = rule.destination}, number,
                                                code | later_fragment, mask));
        }
    }

    const std::string name = unique_name("access");
    const auto count = static_cast<std::uint32_t>(entries.size());
    const rte_acl_param parameters{name.c_str(), SOCKET_ID_ANY, sizeof(Entry<Header>), count};
    Context context{rte_acl_create(&parameters)};
    if (!context) {
        return -ENOMEM;
    }
    rte_acl_config config = layout<Header>();
    config.max_size = memory_for_a_part + numbers.size() * memory_for_a_rule;
    int status = rte_acl_add_rules(context.get(), reinterpret_cast<const rte_acl_rule*>(entries.data()), count);
    status = status == 0 ? rte_acl_build(context.get(), &config) : status;
    if (status == 0) {
        parts_[place_of<Header>].push_back(std::move(context));
    }
    return status;
}

template <class Header>
bool Classifier::read(const IpPacket& packet, AccessKey<Header>& key) const {
    key = {.kind = codes_[static_cast<std::size_t>(packet.protocol)]};
    const Header& ip = *header_at<Header>(packet.whole);
    key.source = ip.source;
    key.destination = ip.destination;
    const bool is_tcp = packet.protocol == IpProtocol::tcp;
    if (packet.is_later_fragment) {
        key.kind |= later_fragment;
        // One that begins at the ninth byte could rewrite the flags. IPv6 hosts refuse overlaps themselves.
        if constexpr (family_of<Header> == Family::ipv4) {
            return !is_tcp || (ip.fragment.value() & Ipv4Header::offset_bits) != 1;
        }
        return true;
    }
    if (!has_ports(packet.protocol) && !packet.is_icmp()) {
        return true;
    }
    if (packet.payload.size() < (is_tcp ? through_tcp_flags : 2 * sizeof(Be16))) {
        return false;
    }
    key.source_port = load<Be16>(packet.payload.data());
    key.destination_port = load<Be16>(&packet.payload[sizeof(Be16)]);
    key.kind |= is_tcp ? state_of(packet.payload.data()) : 0;
    return true;
}

template <class Header>
void Classifier::classify(std::span<const AccessKey<Header>> keys, std::uint32_t* rules) const {
    const std::span parts = parts_[place_of<Header>];
    if (parts.empty() || keys.empty()) {
        std::fill_n(rules, keys.size(), 0);
        return;
    }
    Burst<const std::uint8_t*> space;
    auto inputs = space.appender();
    for (const AccessKey<Header>& key : keys) {
        inputs.add() = &key.kind;
    }
    inputs.finish();
    rte_acl_classify(parts.front().get(), space.data(), rules, keys.size(), 1);
    for (const Context& part : parts.subspan(1)) {
        Burst<std::uint32_t> later;
        rte_acl_classify(part.get(), space.data(), later.data(), keys.size(), 1);
        std::transform(rules, rules + keys.size(), later.data(), rules,
                       [](std::uint32_t first, std::uint32_t next) { return first != 0 ? first : next; });
    }
}

template bool Classifier::read(const IpPacket& packet, AccessKey<Ipv4Header>& key) const;
template bool Classifier::read(const IpPacket& packet, AccessKey<Ipv6Header>& key) const;
template void Classifier::classify(std::span<const AccessKey<Ipv4Header>> keys, std::uint32_t* rules) const;
template void Classifier::classify(std::span<const AccessKey<Ipv6Header>> keys, std::uint32_t* rules) const;

}  // namespace isthmus
