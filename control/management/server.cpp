#include "control/management/server.hpp"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <cstring>

#include "control/management/instance.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

constexpr std::size_t most_clients = 64;
constexpr std::size_t longest_request = 16384;  // room for the longest capture filter

}  // namespace

struct ManagementServer::Client final : Reply::Recipient {
    Client(ManagementServer& its_server, bufferevent* its_connection)
        : server(its_server), connection(its_connection, bufferevent_free) {}

    void take_answer(Slices slices) override {
        rest = std::move(slices);
        server.turns_.push_back(server.clients_.at(connection.get()));
        server.turn_timer_.fire_in({});
    }

    Descriptor give_connection() override {
        Descriptor given{fcntl(bufferevent_getfd(connection.get()), F_DUPFD_CLOEXEC, 0)};
        server.drop(connection.get());
        return given;
    }

    ManagementServer& server;
    std::unique_ptr<bufferevent, void (*)(bufferevent*)> connection;
    Slices rest;  // of its answer
};

Result<std::unique_ptr<ManagementServer>> ManagementServer::listen(EventLoop& loop, const std::string& instance,
                                                                   Handler handler) {
    const auto address = management_address(instance);
    if (!address) {
        return failure_of(address);
    }
    std::unique_ptr<ManagementServer> server{new ManagementServer{loop, address->sun_path, std::move(handler)}};
    const auto on_connection = [](evconnlistener*, int descriptor, sockaddr*, int, void* self) {
        static_cast<ManagementServer*>(self)->accept(descriptor);
    };
    unlink(address->sun_path);  // left by a process that was killed
    const mode_t usual = umask(S_IXUSR | S_IRWXG | S_IRWXO);
    server->listener_.reset(evconnlistener_new_bind(loop.base(), on_connection, server.get(),
                                                    LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, -1,
                                                    reinterpret_cast<const sockaddr*>(&*address), sizeof *address));
    umask(usual);
    if (!server->listener_) {
        return fail("cannot listen on {}: {}", server->path_, system_cause());
    }
    server->doorkeeper_.emplace(loop, server->listener_.get(), most_clients);
    return server;
}

ManagementServer::ManagementServer(EventLoop& loop, std::string path, Handler handler)
    : path_(std::move(path)),
      handler_(std::move(handler)),
      listener_(nullptr, evconnlistener_free),
      turn_timer_(loop, [this] { take_turn(); }) {}

ManagementServer::~ManagementServer() {
    unlink(path_.c_str());
}

void ManagementServer::accept(int descriptor) {
    Descriptor socket{descriptor};
    bufferevent* const connection = doorkeeper_->admit(descriptor);
    if (connection == nullptr) {
        return;
    }
    socket.release();
    clients_.emplace(connection, std::make_shared<Client>(*this, connection));
    bufferevent_setcb(
        connection, [](bufferevent* from, void* self) { static_cast<ManagementServer*>(self)->read(from); },
        [](bufferevent* to, void* self) { static_cast<ManagementServer*>(self)->on_written(to); },
        [](bufferevent* with, short, void* self) { static_cast<ManagementServer*>(self)->drop(with); }, this);
    bufferevent_enable(connection, EV_READ);
}

void ManagementServer::read(bufferevent* from) {
    evbuffer* const input = bufferevent_get_input(from);
    std::size_t length = 0;
    const std::unique_ptr<char, void (*)(void*)> line{evbuffer_readln(input, &length, EVBUFFER_EOL_LF), std::free};
    if (!line && evbuffer_get_length(input) <= longest_request) {
        return;
    }
    bufferevent_disable(from, EV_READ);
    doorkeeper_->excuse(from);
    const Reply reply{clients_.at(from)};
    if (line && length <= longest_request) {
        handler_({line.get(), length}, reply);
    } else {
        reply(fmt::format(R"({{"error":"a request is one line of at most {} bytes"}})", longest_request));
    }
}

// One slice in a turn of the loop, however many clients there are.
void ManagementServer::take_turn() {
    if (const auto client = turns_.front().lock()) {
        write_slice(*client);
    }
    turns_.pop_front();
    turn_timer_.fire_at(turns_.empty() ? std::nullopt : std::optional{EventLoop::now()});
}

void ManagementServer::write_slice(Client& client) {
    std::string text;
    if (!client.rest(text)) {
        client.rest = nullptr;
        text += '\n';
    }
    doorkeeper_->wait_for(client.connection.get());
    if (text.empty()) {
        on_written(client.connection.get());
    } else {
        bufferevent_write(client.connection.get(), text.data(), text.size());
    }
}

void ManagementServer::on_written(bufferevent* to) {
    const std::shared_ptr<Client>& client = clients_.at(to);
    if (client->rest) {
        doorkeeper_->excuse(to);
        turns_.push_back(client);
        turn_timer_.fire_in({});
    } else {
        drop(to);
    }
}

void ManagementServer::drop(bufferevent* connection) {
    clients_.erase(connection);
    doorkeeper_->look_soon();
}

}  // namespace isthmus
