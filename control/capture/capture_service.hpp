// The captures that commands have asked for. Each lasts as long as its command's connection. The control thread only
// starts and ends them: the packets do not pass through it.
#pragma once

#include <list>

#include "control/blocking_calls.hpp"
#include "dataplane/capture/taps.hpp"

namespace isthmus {

class Gateway;

class CaptureService {
public:
    static constexpr std::size_t most_captures = 8;

    /// At most one has a name. With neither it is the whole gateway, of which only drops are captured.
    struct Source {
        std::string port;
        std::string interface;
    };
    struct Order {
        Source source;
        capture::Tap tap;  // of its point only the link type, which is the one that the filter was made for
        std::size_t buffer_size = capture::usual_buffer;
    };

    /// Gets the memory of the capture's rings.
    using Answer = std::function<void(const Descriptor& connection, const Result<Descriptor>& memory)>;

    CaptureService(EventLoop& loop, const Gateway& gateway, Dataplane& dataplane);

    Result<capture::Tap::Point> locate(const Source& source) const;
    /// If the gateway ends it, `connection` gets a line of text that says why.
    void start(Order order, Descriptor connection, Answer answer);
    /// Follows interfaces that have come or gone. It also calls itself, while there are captures.
    void review();

private:
    struct Session {
        Source source;
        capture::Tap tap;
        Descriptor connection;
        std::unique_ptr<Trigger> watcher;
        bool is_over = false;
    };

    struct Request {
        Order order;
        Descriptor connection;
        Answer answer;
    };
    struct Space {
        Descriptor memory;
        std::shared_ptr<capture::Rings> rings;
    };

    static Result<Space> make_space(const capture::Rings::Shape& shape);
    Result<Descriptor> begin(Order order, const Descriptor& connection, Space space);
    capture::Places list_places() const;
    Result<> publish();

    EventLoop& loop_;
    const Gateway& gateway_;
    capture::Switchboard switchboard_;
    std::deque<Request> requests_;  // whose buffers are being made
    std::list<Session> sessions_;
    capture::Places places_;
    Trigger timer_;
    BlockingCalls allocator_;
};

}  // namespace isthmus
