// Compiles the interfaces' access lists, and gives them to the workers.
#pragma once

#include "control/role.hpp"

namespace isthmus {

class Network;

class AccessLists final : public Role {
public:
    using Guards = std::map<std::string, std::shared_ptr<const Guard>>;  // by the names of their interfaces

    /// Of DPDK's heap, with room to compile each list anew while the old one is in use.
    static std::size_t memory_for(const config::Config& config);

    explicit AccessLists(Network& network) : network_(network) {}

    const Guards& guards() const { return guards_; }
    /// Between prepare() and apply(), so that a new interface never receives without its list. Null if it has none.
    std::shared_ptr<const Guard> prepared_for(const std::string& interface) const;

    void read_ahead(const config::Config& next) override;
    Result<> prepare(const config::Config& next) override;
    void abandon() override { next_.reset(); }
    void list_changes(const config::Config& running, const config::Config& next, ReloadReport& report) const override;
    void apply(const config::Config& config) override;

private:
    Result<Guards> make_guards(const config::Config& config) const;

    Network& network_;
    Guards guards_;
    std::optional<Result<Guards>> next_;
};

}  // namespace isthmus
