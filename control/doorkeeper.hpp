// Keeps the clients of a listening socket within bounds: how many there are, how long they take and how much they send.
#pragma once

#include <list>

#include "control/event_loop.hpp"

struct bufferevent;
struct evconnlistener;

namespace isthmus {

class Doorkeeper {
public:
    /// Beyond `most` clients the next ones wait in the kernel, until one has left or has kept us waiting.
    Doorkeeper(EventLoop& loop, evconnlistener* listener, std::size_t most);

    /// Makes the connection of a client that has just been accepted, and starts to wait for it. The caller sets the
    /// callbacks and frees it, at the latest on a timeout event, which is how a client is thrown out. Null on failure.
    bufferevent* admit(int descriptor);
    /// It is the client's turn again, to send or to read.
    void wait_for(bufferevent* client);
    /// The client waits for us, so it may stay for as long as it lives.
    void excuse(bufferevent* client);
    /// Closes the sockets of freed connections at once, and not at the next round.
    void look_soon() { timer_.fire_in({}); }

private:
    struct Client {
        std::unique_ptr<bufferevent, int (*)(bufferevent*)> connection;  // a reference of our own
        std::optional<Instant> awaited_since;                            // absent while it waits for us
    };

    void set_awaited(bufferevent* client, std::optional<Instant> since);
    void look();

    EventLoop& loop_;
    evconnlistener* listener_;
    std::size_t most_;
    std::list<Client> clients_;  // oldest first
    Trigger timer_;
};

}  // namespace isthmus
