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
    /// It replies once, at once or later.
    using Handler = std::function<void(std::string_view request, const std::function<void(std::string)>& reply)>;

    /// The caller holds the instance's lock.
    static Result<std::unique_ptr<ManagementServer>> listen(EventLoop& loop, const std::string& instance,
                                                            Handler handler);
    ManagementServer(const ManagementServer&) = delete;
    ManagementServer& operator=(const ManagementServer&) = delete;
    ~ManagementServer();

private:
    ManagementServer(EventLoop& loop, std::string path, Handler handler);
    void accept(int descriptor);
    void read(bufferevent* client);

    EventLoop& loop_;
    std::string path_;
    Handler handler_;
    std::unique_ptr<evconnlistener, void (*)(evconnlistener*)> listener_;
    std::map<bufferevent*, std::shared_ptr<bufferevent>> clients_;
};

}  // namespace isthmus
