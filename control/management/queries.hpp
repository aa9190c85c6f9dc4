// `isthmus query`: what the subnet administrator, or the port, says now.
#pragma once

#include "control/management/topics.hpp"
#include "lib/base/result.hpp"
#include "lib/net/address.hpp"

namespace isthmus {

struct AddressVector;

using RowAnswer = std::function<void(const Result<Row>&)>;

struct Query {
    std::string kind;  // path, group or port
    std::string port;
    std::optional<IpAddress> target;  // absent: the port itself, or the broadcast group
    std::optional<Pkey> pkey;         // absent: that of the port's first interface
};

Row describe_path(const AddressVector& to, Pkey pkey, std::uint16_t mtu);

/// Answers once, now or from the event loop.
void run_query(const Gateway& gateway, const Query& query, const RowAnswer& answer);

}  // namespace isthmus
