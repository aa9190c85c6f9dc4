// All the roles, as one.
#pragma once

#include <typeinfo>

#include "control/role.hpp"

namespace isthmus {

class Network;

class Roles final : public Role {
public:
    Roles(const Services& services, Network& network);

    template <class Wanted>
    Wanted& get() const {
        return static_cast<Wanted&>(find(typeid(Wanted)));
    }

    void read_ahead(const config::Config& next) override;
    Result<> prepare(const config::Config& next) override;
    void abandon() override;
    void list_changes(const config::Config& running, const config::Config& next, ReloadReport& report) const override;
    /// From here until apply(), the roles hear of no change to an interface.
    void begin_change() { is_changing_ = true; }
    void apply(const config::Config& config) override;
    void on_interface_change(const Interface& interface) override;
    Reception receive(const Ingress& ingress, const IpPacket& packet) override;
    Reception hear(const Ingress& ingress, const NeighborMessage& message) override;
    void close() override;
    bool is_closed() const override;

private:
    Role& find(const std::type_info& type) const;

    std::vector<std::unique_ptr<Role>> roles_;
    bool is_changing_ = false;
};

}  // namespace isthmus
