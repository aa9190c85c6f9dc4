#include "control/management/server.hpp"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/listener.h>
#include <sys/stat.h>

#include <cstring>

#include "control/management/instance.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

constexpr std::size_t most_clients = 64;
constexpr std::size_t longest_request = 4096;
constexpr timeval patience{.tv_sec = 10};

}  // namespace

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
    return server;
}

ManagementServer::ManagementServer(EventLoop& loop, std::string path, Handler handler)
    : loop_(loop), path_(std::move(path)), handler_(std::move(handler)), listener_(nullptr, evconnlistener_free) {}

ManagementServer::~ManagementServer() {
    unlink(path_.c_str());
}

void ManagementServer::accept(int descriptor) {
    Descriptor socket{descriptor};
    bufferevent* const client = clients_.size() < most_clients
                                    ? bufferevent_socket_new(loop_.base(), descriptor, BEV_OPT_CLOSE_ON_FREE)
                                    : nullptr;
    if (client == nullptr) {
        return;
    }
    socket.release();
    clients_.emplace(client, std::shared_ptr<bufferevent>{client, bufferevent_free});
    const auto on_readable = [](bufferevent* from, void* self) { static_cast<ManagementServer*>(self)->read(from); };
    const auto on_written = [](bufferevent* to, void* self) {
        static_cast<ManagementServer*>(self)->clients_.erase(to);
    };
    const auto on_trouble = [](bufferevent* with, short, void* self) {
        static_cast<ManagementServer*>(self)->clients_.erase(with);
    };
    bufferevent_setcb(client, on_readable, on_written, on_trouble, this);
    bufferevent_set_timeouts(client, &patience, &patience);
    bufferevent_enable(client, EV_READ);
}

void ManagementServer::read(bufferevent* client) {
    evbuffer* const input = bufferevent_get_input(client);
    std::size_t length = 0;
    const std::unique_ptr<char, void (*)(void*)> line{evbuffer_readln(input, &length, EVBUFFER_EOL_LF), std::free};
    if (line) {
        bufferevent_disable(client, EV_READ);
        handler_({line.get(), length}, [connection = std::weak_ptr{clients_.at(client)}](std::string answer) {
            if (const auto open = connection.lock()) {
                answer += '\n';
                bufferevent_write(open.get(), answer.data(), answer.size());
            }
        });
    } else if (evbuffer_get_length(input) > longest_request) {
        clients_.erase(client);
    }
}

}  // namespace isthmus
