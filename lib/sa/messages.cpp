#include "lib/sa/messages.hpp"

#include <algorithm>

#include "lib/base/bits.hpp"

namespace isthmus::sa {
namespace {

constexpr std::uint8_t class_version = 2;

enum class Method : std::uint8_t { get = 0x01, set = 0x02, remove = 0x15 };
constexpr std::uint8_t response_bit = 0x80;

enum class Attribute : std::uint16_t { class_port_info = 0x01, path = 0x35, member = 0x38 };

// In Mad::data, behind the RMPP header and the SM_Key, which both stay zero.
constexpr std::size_t component_mask_offset = 24;
constexpr std::size_t record_offset = 32;

// MTUs and rates have a selector in their top two bits.
constexpr std::uint8_t exactly = 0x80;
constexpr std::uint8_t without_selector = 0x3f;
constexpr std::uint32_t flow_label_bits = 0xfffff;

struct ClassPortInfo {
    std::array<std::uint8_t, 2> versions;
    Be16 capabilities;
    Be32 more_capabilities_and_time;  // 27 and 5 bits
};

struct PathWire {
    enum Component : std::uint16_t {
        has_gids = 1 << 2 | 1 << 3,
        has_traffic_class = 1 << 10,
        has_reversible_and_count = 1 << 11 | 1 << 12,
        has_pkey = 1 << 13,
    };

    Be64 service;
    Gid destination;
    Gid source;
    Be16 dlid;
    Be16 slid;
    Be32 flow_label_and_hop_limit;
    std::uint8_t traffic_class = 0;
    std::uint8_t reversible_and_count = 0;
    Be16 pkey;
    Be16 class_and_level;
    std::uint8_t mtu = 0;
    std::uint8_t rate = 0;
    std::array<std::uint8_t, 8> rest{};
};

struct MemberWire {
    enum Component : std::uint32_t {
        has_mgid = 1 << 0,
        has_port = 1 << 1,
        has_pkey = 1 << 7,
        has_parameters = 0x7374,  // Q_Key, MTU, traffic class, rate, service level, flow label and hop limit
        has_state = 1 << 16,
    };

    Gid mgid;
    Gid port;
    Be32 qkey;
    Be16 mlid;
    std::uint8_t mtu = 0;
    std::uint8_t traffic_class = 0;
    Be16 pkey;
    std::uint8_t rate = 0;
    std::uint8_t lifetime = 0;
    Be32 level_flow_label_and_hop_limit;
    std::uint8_t scope_and_state = 0;
    std::array<std::uint8_t, 3> rest{};
};
static_assert(sizeof(PathWire) == 64 && sizeof(MemberWire) == 52);

Mad make_request(Method method, Attribute attribute, std::uint64_t components, Bytes record) {
    Mad mad{.management_class = ManagementClass::subnet_administration,
            .class_version = class_version,
            .method = static_cast<std::uint8_t>(method),
            .attribute = static_cast<std::uint16_t>(attribute)};
    store(&mad.data[component_mask_offset], Be64{components});
    std::ranges::copy(record, &mad.data[record_offset]);
    return mad;
}

template <class Record>
Record record_in(const Mad& mad) {
    return load<Record>(&mad.data[record_offset]);
}

constexpr std::uint64_t membership_components = MemberWire::has_mgid | MemberWire::has_port | MemberWire::has_state;

MemberWire membership(const Gid& port, const MemberRequest& request) {
    return {.mgid = request.mgid, .port = port, .scope_and_state = static_cast<std::uint8_t>(request.state)};
}

}  // namespace

Mad ask_capabilities() {
    return make_request(Method::get, Attribute::class_port_info, 0, {});
}

Mad ask_path(const Gid& port, const PathQuery& query, std::optional<std::uint8_t> traffic_class) {
    const PathWire path{.destination = query.destination,
                        .source = port,
                        .traffic_class = traffic_class.value_or(0),
                        .reversible_and_count = 0x81,
                        .pkey = query.pkey.as_full_member().value};
    const std::uint64_t components = PathWire::has_gids | PathWire::has_reversible_and_count | PathWire::has_pkey;
    return make_request(Method::get, Attribute::path,
                        traffic_class ? components | PathWire::has_traffic_class : components, bytes_of(path));
}

Mad ask_group(const Gid& mgid) {
    return make_request(Method::get, Attribute::member, MemberWire::has_mgid, bytes_of(MemberWire{.mgid = mgid}));
}

Mad ask_membership(const Gid& port, const Gid& mgid) {
    return make_request(Method::get, Attribute::member, MemberWire::has_mgid | MemberWire::has_port,
                        bytes_of(MemberWire{.mgid = mgid, .port = port}));
}

Mad join(const Gid& port, const MemberRequest& request, const std::optional<GroupRecord>& model) {
    MemberWire member = membership(port, request);
    member.pkey = request.pkey.as_full_member().value;
    std::uint64_t components = membership_components | MemberWire::has_pkey;
    if (model) {
        const AddressVector& to = model->destination;
        member.qkey = model->qkey.value;
        member.mtu = exactly | code_of_mtu(model->mtu);
        member.traffic_class = to.traffic_class;
        member.rate = exactly | to.rate.code;
        member.level_flow_label_and_hop_limit =
            std::uint32_t{to.service_level} << 28 | to.flow_label << 8 | to.hop_limit;
        components |= MemberWire::has_parameters;
    }
    return make_request(Method::set, Attribute::member, components, bytes_of(member));
}

Mad leave(const Gid& port, const MemberRequest& request) {
    return make_request(Method::remove, Attribute::member, membership_components, bytes_of(membership(port, request)));
}

bool is_answer(const Mad& mad) {
    return mad.management_class == ManagementClass::subnet_administration && (mad.method & response_bit) != 0;
}

bool answers(const Mad& answer, const Mad& request) {
    const Method asked{request.method};
    const auto expected = static_cast<std::uint8_t>(asked == Method::set ? Method::get : asked) | response_bit;
    if (answer.base_version != request.base_version || answer.class_version != class_version ||
        answer.method != expected || answer.attribute != request.attribute) {
        return false;
    }
    const Attribute attribute{request.attribute.value()};
    if (status_of(answer) != Status::good || asked == Method::remove || attribute == Attribute::class_port_info) {
        return true;
    }
    if (attribute == Attribute::path) {
        const PathRecord path = path_in(answer, {});
        return path.destination.gid == record_in<PathWire>(request).destination && is_unicast(path.destination.lid) &&
               path.mtu != 0;
    }
    const GroupRecord group = group_in(answer, {});
    return group.destination.gid == record_in<MemberWire>(request).mgid && is_multicast(group.destination.lid) &&
           group.mtu != 0;
}

bool supports_send_only_joins(const Mad& answer) {
    constexpr unsigned capability = 12;
    return (record_in<ClassPortInfo>(answer).more_capabilities_and_time.value() >> (5 + capability) & 1) != 0;
}

PathRecord path_in(const Mad& answer, GidIndex entry) {
    const auto path = record_in<PathWire>(answer);
    const std::uint32_t route = path.flow_label_and_hop_limit.value();
    return {{.entry = entry,
             .gid = path.destination,
             .lid = {path.dlid.value()},
             .service_level = static_cast<std::uint8_t>(path.class_and_level.value() & 0xf),
             .traffic_class = path.traffic_class,
             .hop_limit = static_cast<std::uint8_t>(route),
             .rate = {static_cast<std::uint8_t>(path.rate & without_selector)},
             .flow_label = route >> 8 & flow_label_bits},
            mtu_of_code(path.mtu & without_selector)};
}

GroupRecord group_in(const Mad& answer, GidIndex entry) {
    const auto member = record_in<MemberWire>(answer);
    const std::uint32_t route = member.level_flow_label_and_hop_limit.value();
    return {{.entry = entry,
             .gid = member.mgid,
             .lid = {member.mlid.value()},
             .service_level = static_cast<std::uint8_t>(route >> 28),
             .traffic_class = member.traffic_class,
             .hop_limit = static_cast<std::uint8_t>(route),
             .rate = {static_cast<std::uint8_t>(member.rate & without_selector)},
             .flow_label = route >> 8 & flow_label_bits},
            {member.qkey.value()},
            mtu_of_code(member.mtu & without_selector)};
}

}  // namespace isthmus::sa
