#include "control/doorkeeper.hpp"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <poll.h>

#include <algorithm>

#include "control/log.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

// For a whole request, or a whole piece of an answer: a trickle does not renew it.
constexpr Duration patience = 10s;
constexpr Duration stay_in_a_crowd = 1s;
constexpr Duration round_interval = 100ms;
constexpr std::size_t most_unread = 65536;

/// Freeing a connection takes its callbacks away.
bool is_freed(bufferevent* connection) {
    bufferevent_event_cb on_event = nullptr;
    bufferevent_getcb(connection, nullptr, nullptr, &on_event, nullptr);
    return on_event == nullptr;
}

/// Altogether: one that has only finished sending may still read.
bool has_hung_up(bufferevent* connection) {
    pollfd state{.fd = bufferevent_getfd(connection)};
    return poll(&state, 1, 0) == 1;
}

void throw_out(bufferevent* connection) {
    bufferevent_trigger_event(connection, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
}

// A watermark would not do: libevent calls a reader again and again for as long as it leaves the buffer full.
void stop_reading_when_full(evbuffer* input, const evbuffer_cb_info* /*change*/, void* connection) {
    if (evbuffer_get_length(input) > most_unread) {
        bufferevent_disable(static_cast<bufferevent*>(connection), EV_READ);
    }
}

// The socket stays readable, so trying again at once would spin. The next round does.
void pause_accepting(evconnlistener* listener, void* /*owner*/) {
    log::warning("cannot accept a client: {}; check the limit on open files", system_cause());
    evconnlistener_disable(listener);
}

}  // namespace

Doorkeeper::Doorkeeper(EventLoop& loop, evconnlistener* listener, std::size_t most)
    : loop_(loop), listener_(listener), most_(most), timer_(loop, [this] { look(); }) {
    evconnlistener_set_error_cb(listener, pause_accepting);
    timer_.fire_in(round_interval);
}

bufferevent* Doorkeeper::admit(int descriptor) {
    // One in each turn of the loop. The listener would go on for as long as clients keep coming.
    evconnlistener_disable(listener_);
    look_soon();
    bufferevent* const connection = bufferevent_socket_new(loop_.base(), descriptor, BEV_OPT_CLOSE_ON_FREE);
    if (connection != nullptr) {
        evbuffer_add_cb(bufferevent_get_input(connection), stop_reading_when_full, connection);
        bufferevent_incref(connection);
        clients_.push_back({{connection, bufferevent_decref}, EventLoop::now()});
    }
    return connection;
}

void Doorkeeper::wait_for(bufferevent* client) {
    set_awaited(client, EventLoop::now());
}

void Doorkeeper::excuse(bufferevent* client) {
    set_awaited(client, std::nullopt);
}

void Doorkeeper::set_awaited(bufferevent* client, std::optional<Instant> since) {
    const auto found = std::ranges::find(clients_, client, [](const Client& known) { return known.connection.get(); });
    if (found != clients_.end()) {
        found->awaited_since = since;
    }
}

void Doorkeeper::look() {
    const Instant now = EventLoop::now();
    clients_.remove_if([](const Client& client) { return is_freed(client.connection.get()); });
    for (auto client = clients_.begin(); client != clients_.end();) {
        const bool is_crowded = clients_.size() > most_;
        if (client->awaited_since ? now >= *client->awaited_since + (is_crowded ? stay_in_a_crowd : patience)
                                  : is_crowded && has_hung_up(client->connection.get())) {
            throw_out(client->connection.get());
            client = clients_.erase(client);
        } else {
            ++client;
        }
    }
    if (clients_.size() <= most_) {
        evconnlistener_enable(listener_);
    }
    timer_.fire_in(round_interval);
}

}  // namespace isthmus
