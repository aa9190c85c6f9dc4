// The captures that commands have asked for. Each lasts as long as its command's connection. The control thread only
// starts and ends them: the packets do not pass through it.
#pragma once

#include <list>

#include "control/event_loop.hpp"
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

    CaptureService(EventLoop& loop, const Gateway& gateway, Dataplane& dataplane);

    Result<capture::Tap::Point> locate(const Source& source) const;
    /// Returns the memory of its rings. If the gateway ends it, `connection` gets a line of text that says why.
    Result<Descriptor> start(Order order, const Descriptor& connection);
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

    capture::Places list_places() const;
    Result<> publish();

    EventLoop& loop_;
    const Gateway& gateway_;
    capture::Switchboard switchboard_;
    std::list<Session> sessions_;
    capture::Places places_;
    Trigger timer_;
};

}  // namespace isthmus
