// A short message on a Unix socket, with a file descriptor enclosed.
#pragma once

#include "dataplane/descriptor.hpp"
#include "lib/base/result.hpp"

namespace isthmus {

/// It does not wait, so it is for a connection that has had nothing else. `enclosure` may be null.
void send_enclosing(const Descriptor& connection, std::string text, const Descriptor* enclosure);

struct Enclosing {
    std::string text;  // empty if the connection has been closed
    Descriptor enclosure;
};
Result<Enclosing> receive_enclosing(const Descriptor& connection);

}  // namespace isthmus
