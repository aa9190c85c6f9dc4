// The protocol of rdma-core's rping. In each iteration the client names a source buffer, which the server reads, and
// then a sink, to which the server writes the same bytes. The server ends each half with a Send.
#pragma once

#include <isthmus/wire.hpp>

#include "lib/rc/parameters.hpp"

namespace isthmus::rping {

inline constexpr std::uint16_t default_port = 7174;
inline constexpr std::uint32_t largest_size = 65536;

/// Every Send has this size. The content of the server's means nothing.
struct Advertisement {
    Be64 address;
    Be32 key;
    Be32 size;
};
static_assert(sizeof(Advertisement) == 16);

/// What one end does next. The payload lasts until that end's next event.
struct Request {
    rc::Operation operation{};
    Bytes payload;
    Advertisement remote;  // for a Read or a Write
};

}  // namespace isthmus::rping
