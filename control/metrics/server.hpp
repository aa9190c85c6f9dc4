// The Prometheus endpoint, served from the control thread's loop.
#pragma once

#include "control/config/config.hpp"
#include "control/doorkeeper.hpp"
#include "lib/base/result.hpp"

struct evhttp;
struct evhttp_request;

namespace isthmus {

class Gateway;
class Scrape;

class MetricsServer {
public:
    /// Null if the configuration has no `metrics`. It keeps nothing of `config`. The counters are the gateway's, so
    /// replacing the server resets none.
    static Result<std::unique_ptr<MetricsServer>> listen(EventLoop& loop, const Gateway& gateway,
                                                         const config::Config& config);
    MetricsServer(const MetricsServer&) = delete;
    MetricsServer& operator=(const MetricsServer&) = delete;
    ~MetricsServer();

private:
    MetricsServer(EventLoop& loop, const Gateway& gateway, evconnlistener* listener);
    void on_request(evhttp_request* request);
    void advance();
    void answer(evhttp_request* request, const std::shared_ptr<const std::string>& text);

    const Gateway& gateway_;
    Doorkeeper doorkeeper_;
    std::unique_ptr<evhttp, void (*)(evhttp*)> http_;  // owns the listener
    std::unique_ptr<Scrape> scrape_;                   // one at a time, for all who wait
    std::vector<evhttp_request*> waiting_;
    Trigger timer_;
};

}  // namespace isthmus
