// A model of a subnet manager and its administrator, for one port's requests at a time. It follows OpenSM, and reads
// the records by their offsets in the specification, so it shares no layout with the client.
#pragma once

#include <map>
#include <set>

#include "lib/ib/management.hpp"
#include "lib/net/ip_packet.hpp"

namespace isthmus::simulation {

class SubnetManager {
public:
    /// Every port is a full member of both.
    static constexpr std::array partitions{default_pkey, Pkey{0x8001}};
    using PortId = std::size_t;

    explicit SubnetManager(std::size_t ports);

    static Gid gid_of(PortId port);
    Lid lid() const { return lid_; }
    Lid lid_of(PortId port) const { return ports_.at(port).lid; }
    std::optional<PortId> port_at(Lid lid) const;
    /// Those that get what is sent to a multicast LID.
    std::vector<PortId> listeners(Lid mlid) const;
    /// With `receiving`, only those of which it is a full member.
    std::set<Gid> groups_of(PortId port, bool receiving) const;

    /// What the lab's switch tells the port.
    Buffer status_frame(PortId port) const;
    Mad answer(PortId port, const Mad& request);
    Buffer answer_frame(PortId port, const Mad& answer) const;
    static bool is_join(const Mad& request);
    /// Of a join or a leave.
    static std::optional<std::string> describe_change(const Mad& request);

    /// A port that goes down loses its memberships.
    void set_link(PortId port, bool is_up);
    void renumber(PortId port);
    /// Forgets every membership. Unless it moves or asks them to register again, the ports are not told.
    void restart(bool moves);
    void ask_to_register() { ++reregistrations_; }

    bool has_send_only_joins = true;

private:
    using Record = std::array<std::uint8_t, 52>;

    struct Port {
        Lid lid;
        bool is_up = true;
        std::set<Gid> groups;
    };

    struct Group {
        Record record{};
        bool is_permanent = false;
        std::map<PortId, std::uint8_t> members;  // with their JoinState
    };

    Group& create(const Record& record);
    void remove(PortId port, Gid mgid);
    // These take a request's record, put the answer's in its place, and return the status.
    std::uint16_t find_path(PortId port, MutableBytes record) const;
    std::uint16_t find_member(PortId port, std::uint64_t components, MutableBytes record) const;
    std::uint16_t add_member(PortId port, std::uint64_t components, MutableBytes record);
    std::uint16_t remove_member(PortId port, MutableBytes record);

    Lid lid_{1};
    std::uint8_t reregistrations_ = 0;
    std::uint16_t next_lid_ = 0x10;
    std::vector<Port> ports_;
    std::map<Lid, PortId> by_lid_;
    std::map<Gid, Group> groups_;
    std::map<Lid, const Group*> by_mlid_;
};

}  // namespace isthmus::simulation
