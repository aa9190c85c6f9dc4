// The management socket. A client sends one line and gets one answer; none can make the loop wait.
#pragma once

#include <map>

#include "control/doorkeeper.hpp"
#include "control/management/reply.hpp"
#include "lib/base/result.hpp"

namespace isthmus {

class ManagementServer {
public:
    using Handler = std::function<void(std::string_view request, const Reply& reply)>;

    /// The caller holds the instance's lock.
    static Result<std::unique_ptr<ManagementServer>> listen(EventLoop& loop, const std::string& instance,
                                                            Handler handler);
    ManagementServer(const ManagementServer&) = delete;
    ManagementServer& operator=(const ManagementServer&) = delete;
    ~ManagementServer();

private:
    struct Client;

    ManagementServer(EventLoop& loop, std::string path, Handler handler);
    void accept(int descriptor);
    void read(bufferevent* from);
    void write_slice(Client& client);
    void on_written(bufferevent* to);
    void take_turn();
    void drop(bufferevent* connection);

    std::string path_;
    Handler handler_;
    std::unique_ptr<evconnlistener, void (*)(evconnlistener*)> listener_;
    std::optional<Doorkeeper> doorkeeper_;
    std::map<bufferevent*, std::shared_ptr<Client>> clients_;
    std::deque<std::weak_ptr<Client>> turns_;  // of those that are ready for their next slice
    Trigger turn_timer_;
};

}  // namespace isthmus
