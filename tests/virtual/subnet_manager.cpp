#include "tests/virtual/subnet_manager.hpp"

#include "tests/virtual/frames.hpp"

namespace isthmus::simulation {
namespace {

constexpr std::uint16_t granted = 0;
constexpr std::uint16_t request_invalid = 0x0200;
constexpr std::uint16_t no_records = 0x0300;
constexpr std::uint16_t too_few_components = 0x0600;

constexpr std::uint8_t full_member = 1;
constexpr std::uint8_t exactly_2048 = 0x84;
constexpr std::uint8_t exactly_10_gigabits = 0x83;

// In an MCMemberRecord.
constexpr std::size_t member_qkey = 32;
constexpr std::size_t member_mlid = 36;
constexpr std::size_t member_state = 48;

constexpr std::uint8_t method_get = 0x01;
constexpr std::uint8_t method_set = 0x02;

}  // namespace

SubnetManager::SubnetManager(std::size_t ports) : ports_(ports) {
    for (PortId port = 0; port < ports; ++port) {
        renumber(port);
    }
    restart(false);
}

Gid SubnetManager::gid_of(PortId port) {
    Gid gid{{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 2, 0xc9, 3}};
    store(&gid.bytes[12], Be32{static_cast<std::uint32_t>(port)});
    return gid;
}

std::optional<SubnetManager::PortId> SubnetManager::port_at(Lid lid) const {
    const auto found = by_lid_.find(lid);
    return found == by_lid_.end() ? std::nullopt : std::optional{found->second};
}

std::vector<SubnetManager::PortId> SubnetManager::listeners(Lid mlid) const {
    std::vector<PortId> ports;
    if (const auto group = by_mlid_.find(mlid); group != by_mlid_.end()) {
        for (const auto& [port, state] : group->second->members) {
            if ((state & full_member) != 0) {
                ports.push_back(port);
            }
        }
    }
    return ports;
}

std::set<Gid> SubnetManager::groups_of(PortId port, bool receiving) const {
    std::set<Gid> groups = ports_.at(port).groups;
    std::erase_if(groups,
                  [&](const Gid& mgid) { return receiving && (groups_.at(mgid).members.at(port) & full_member) == 0; });
    return groups;
}

Buffer SubnetManager::status_frame(PortId port) const {
    Buffer status{1, static_cast<std::uint8_t>(ports_.at(port).is_up ? 4 : 1), exactly_2048 & 0xf, 3};
    status.resize(160);
    store(&status[4], Be16{lid_of(port).value});
    store(&status[6], Be16{lid_.value});
    status[9] = reregistrations_;
    store(&status[16], gid_of(port));
    store(&status[32], std::array<Be16, 2>{partitions[0].value, partitions[1].value});
    return ethernet_frame({}, EtherType::lab_status, status);
}

Mad SubnetManager::answer(PortId port, const Mad& request) {
    Mad answer = request;
    answer.method = 0x80 | (request.method == method_set ? method_get : request.method);
    const std::uint64_t components = load<Be64>(&request.data[24]).value();
    const MutableBytes record = std::span{answer.data}.subspan(32);
    if (request.attribute.value() == 0x01) {
        store(&record[4], Be32{has_send_only_joins ? 1U << 17 : 0});
    } else if (request.attribute.value() == 0x35) {
        answer.status = find_path(port, record);
    } else {
        answer.status = request.method == method_get   ? find_member(port, components, record)
                        : request.method == method_set ? add_member(port, components, record)
                                                       : remove_member(port, record);
    }
    return answer;
}

bool SubnetManager::is_join(const Mad& request) {
    return request.method == method_set;
}

std::optional<std::string> SubnetManager::describe_change(const Mad& request) {
    if (request.method == method_get) {
        return std::nullopt;
    }
    const Bytes record = std::span{request.data}.subspan(32);
    return fmt::format("{} {} as a {} member", is_join(request) ? "join" : "leave", to_string(load<Gid>(record.data())),
                       (record[member_state] & 0xf) == full_member ? "full" : "send-only");
}

Buffer SubnetManager::answer_frame(PortId port, const Mad& answer) const {
    return infiniband_frame(
        lid_, lid_of(port),
        datagram(general_services_qpn, general_services_qpn, general_services_qkey, bytes_of(answer)));
}

void SubnetManager::set_link(PortId port, bool is_up) {
    ports_.at(port).is_up = is_up;
    while (!is_up && !ports_[port].groups.empty()) {
        remove(port, *ports_[port].groups.begin());
    }
}

void SubnetManager::renumber(PortId port) {
    by_lid_.erase(std::exchange(ports_.at(port).lid, {next_lid_++}));
    by_lid_[ports_[port].lid] = port;
}

void SubnetManager::restart(bool moves) {
    lid_.value = moves ? 3 - lid_.value : lid_.value;
    by_mlid_.clear();
    groups_.clear();
    for (Port& port : ports_) {
        port.groups.clear();
    }
    for (const Pkey pkey : partitions) {
        Record broadcast{0xff, 0x12, 0x40, 0x1b};
        store(&broadcast[4], Be16{pkey.value});
        store(&broadcast[12], Be32{UINT32_MAX});
        store(&broadcast[member_qkey], Be32{0x0b1b});
        broadcast[38] = exactly_2048;
        store(&broadcast[40], Be16{pkey.value});
        broadcast[42] = exactly_10_gigabits;
        create(broadcast).is_permanent = true;
    }
}

// The lowest free MLID, so one that a port still remembers soon means another group.
SubnetManager::Group& SubnetManager::create(const Record& record) {
    Lid mlid{0xc000};
    while (by_mlid_.contains(mlid)) {
        ++mlid.value;
    }
    Group& group = groups_[load<Gid>(record.data())];
    group.record = record;
    store(&group.record[member_mlid], Be16{mlid.value});
    by_mlid_[mlid] = &group;
    return group;
}

// The MGID is copied, because a caller passes the one that this erases.
void SubnetManager::remove(PortId port, Gid mgid) {
    ports_[port].groups.erase(mgid);
    Group& group = groups_.at(mgid);
    group.members.erase(port);
    if (group.members.empty() && !group.is_permanent) {
        by_mlid_.erase({load<Be16>(&group.record[member_mlid]).value()});
        groups_.erase(mgid);
    }
}

std::uint16_t SubnetManager::find_path(PortId port, MutableBytes record) const {
    const PortId to = load<Be32>(&record[20]).value();
    if (to >= ports_.size() || load<Gid>(&record[8]) != gid_of(to) || !ports_[to].is_up) {
        return no_records;
    }
    store(&record[40], std::array<Be16, 2>{lid_of(to).value, lid_of(port).value});
    record[54] = exactly_2048;
    record[55] = exactly_10_gigabits;
    return granted;
}

std::uint16_t SubnetManager::find_member(PortId port, std::uint64_t components, MutableBytes record) const {
    const auto group = groups_.find(load<Gid>(record.data()));
    if (group == groups_.end() || ((components & 2) != 0 && !group->second.members.contains(port))) {
        return no_records;
    }
    store(record.data(), group->second.record);
    return granted;
}

std::uint16_t SubnetManager::add_member(PortId port, std::uint64_t components, MutableBytes record) {
    constexpr std::uint64_t to_create = 0x130c7;  // with the Q_Key, the P_Key, and the class, level and flow label
    const Gid mgid = load<Gid>(record.data());
    const std::uint8_t state = record[member_state] & 0xf;
    if (!ports_[port].is_up || (state != full_member && !has_send_only_joins)) {
        return request_invalid;
    }
    if (!groups_.contains(mgid) && (components & to_create) != to_create) {
        return too_few_components;
    }
    Group& group = groups_.contains(mgid) ? groups_.at(mgid) : create(load<Record>(record.data()));
    ports_[port].groups.insert(mgid);
    store(record.data(), group.record);
    record[member_state] = group.members[port] |= state;
    return granted;
}

std::uint16_t SubnetManager::remove_member(PortId port, MutableBytes record) {
    const Gid mgid = load<Gid>(record.data());
    const std::uint8_t state = record[member_state] & 0xf;
    if (!ports_[port].groups.contains(mgid) || (groups_.at(mgid).members.at(port) & state) != state) {
        return request_invalid;
    }
    std::uint8_t& held = groups_.at(mgid).members.at(port);
    held ^= state;
    if (held == 0) {
        remove(port, mgid);
    }
    return granted;
}

}  // namespace isthmus::simulation
