#pragma once

#include <functional>
#include <memory>
#include <string>

#include "dataplane/descriptor.hpp"

namespace isthmus {

/// Appends the next piece of a long answer, with little work, and says whether more follow. Anything may change
/// between two calls.
using Slices = std::function<bool(std::string& text)>;

struct ManagementClient;

/// The way back to a client. It is used once, at once or later, and does nothing if the client has gone.
class Reply {
public:
    explicit Reply(std::weak_ptr<ManagementClient> client) : client_(std::move(client)) {}

    void operator()(std::string answer) const;
    /// Each is asked for in a turn of the loop of its own, once the client has taken the last.
    void in_slices(Slices slices) const;
    /// Instead of an answer: the server lets the client go, and its connection is the caller's.
    Descriptor take_connection() const;

private:
    std::weak_ptr<ManagementClient> client_;
};

}  // namespace isthmus
