// What rping's client and server do alike with a connection.
#pragma once

#include "control/connection/connection.hpp"
#include "lib/base/format.hpp"
#include "lib/base/random.hpp"
#include "lib/rping/protocol.hpp"

namespace isthmus {

/// One more than the protocol needs, so that a message out of turn is seen rather than repeated for ever.
inline constexpr unsigned rping_receives = 2;

inline Connection::Terms rping_terms(Pkey pkey) {
    return {.pair = {.context = ReliablePair::for_control,
                     .pkey = pkey,
                     .largest_message = sizeof(rping::Advertisement),
                     .affinity = random_seed()},
            .reads = 1};
}

/// Takes in a message, whose receive it replaces.
inline Result<> take_rping_message(Connection& connection, const WorkResult& arrival) {
    if (arrival.operation != rc::Operation::send) {
        return fail("the peer made a Write with immediate data, which rping never does");
    }
    connection.pair().add_receives(1);
    return {};
}

inline Result<> post_rping_request(Connection& connection, const std::optional<rping::Request>& request) {
    if (!request) {
        return {};
    }
    const bool is_read = request->operation == rc::Operation::read;
    return connection.pair().post({.operation = request->operation,
                                   .address = request->remote.address.value(),
                                   .key = request->remote.key.value(),
                                   .read_size = is_read ? request->remote.size.value() : 0},
                                  request->payload);
}

}  // namespace isthmus
