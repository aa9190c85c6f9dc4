// The server's side of the protocol, for one client. It makes every Read and Write itself, so it exposes no memory.
#pragma once

#include <optional>
#include <vector>

#include "lib/base/result.hpp"
#include "lib/rping/protocol.hpp"

namespace isthmus::rping {

class Server {
public:
    Result<Request> on_message(Bytes message);
    /// A request of its own has ended. `data` is what a Read has fetched.
    std::optional<Request> on_done(rc::Operation operation, Bytes data);

private:
    enum class Step : std::uint8_t { awaiting_source, reading, awaiting_sink, writing };

    Step step_ = Step::awaiting_source;
    std::vector<std::uint8_t> data_;
};

}  // namespace isthmus::rping
