#pragma once

#include <optional>

#include <isthmus/types.hpp>

namespace isthmus {

/// A port's or a node's globally unique identifier.
struct Guid {
    std::uint64_t value = 0;
    auto operator<=>(const Guid&) const = default;
};

/// The half of a port's first GID that is its own.
Guid guid_in(const Gid& gid);

/// Chooses one port of an RDMA adapter: by GUID if there is one, and otherwise by name and number.
struct AdapterName {
    std::string device;
    std::uint8_t port_number = 1;
    std::optional<Guid> guid;

    bool operator==(const AdapterName&) const = default;
};

std::string to_string(Guid guid);
std::string to_string(const AdapterName& name);

}  // namespace isthmus
