#include "lib/rping/server.hpp"

#include "lib/base/bits.hpp"
#include "lib/base/format.hpp"

namespace isthmus::rping {

Result<Request> Server::on_message(Bytes message) {
    if (message.size() != sizeof(Advertisement)) {
        return fail("the client sent {} bytes where rping sends {}", message.size(), sizeof(Advertisement));
    }
    const auto buffer = load<Advertisement>(message.data());
    const std::uint32_t size = buffer.size.value();
    if (step_ == Step::awaiting_source) {
        if (size == 0 || size > largest_size) {
            return fail("the client's size of {} bytes is not from 1 to {}", size, largest_size);
        }
        step_ = Step::reading;
        return Request{.operation = rc::Operation::read, .remote = buffer};
    }
    if (step_ != Step::awaiting_sink) {
        return fail("the client sent a message out of turn");
    }
    if (size < data_.size()) {
        return fail("the client has room for {} of its {} bytes", size, data_.size());
    }
    step_ = Step::writing;
    return Request{rc::Operation::write, data_, buffer};
}

std::optional<Request> Server::on_done(rc::Operation operation, Bytes data) {
    static constexpr Advertisement go_ahead;
    if (operation == rc::Operation::send) {
        return std::nullopt;
    }
    data_.assign(data.begin(), data.end());
    step_ = operation == rc::Operation::read ? Step::awaiting_sink : Step::awaiting_source;
    return Request{rc::Operation::send, bytes_of(go_ahead)};
}

}  // namespace isthmus::rping
