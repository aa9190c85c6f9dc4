// The management socket. A client sends one line and gets one answer; none can make the loop wait.
#pragma once

#include <map>

#include "control/event_loop.hpp"
#include "lib/base/result.hpp"

struct bufferevent;
struct evconnlistener;

namespace isthmus {

class ManagementServer {
public:
    using Handler = std::function<std::string(std::string_view request)>;

    /// The caller holds the instance's lock.
    static Result<std::unique_ptr<ManagementServer>> listen(EventLoop& loop, const std::string& instance,
                                                            Handler handler);
    ManagementServer(const ManagementServer&) = delete;
    ManagementServer& operator=(const ManagementServer&) = delete;
    ~ManagementServer();

private:
    using Connection = std::unique_ptr<bufferevent, void (*)(bufferevent*)>;

    ManagementServer(EventLoop& loop, std::string path, Handler handler);
    void accept(int descriptor);
    void read(bufferevent* client);

    EventLoop& loop_;
    std::string path_;
    Handler handler_;
    std::unique_ptr<evconnlistener, void (*)(evconnlistener*)> listener_;
    std::map<bufferevent*, Connection> clients_;
};

}  // namespace isthmus
