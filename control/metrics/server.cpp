#include "control/metrics/server.hpp"

#include <event2/buffer.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netinet/in.h>

#include <cstring>

#include "control/metrics/scrape.hpp"
#include "control/ports.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

constexpr std::size_t most_scrapers = 16;
constexpr std::size_t longest_headers = 8192;

using SharedText = std::shared_ptr<const std::string>;

evconnlistener* bind_to(EventLoop& loop, const config::Metrics& metrics) {
    const auto bind = [&](const auto& address) {
        // Reusable, or the connections of a process that has just ended would keep the port for a minute.
        return evconnlistener_new_bind(loop.base(), nullptr, nullptr,
                                       LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, -1,
                                       reinterpret_cast<const sockaddr*>(&address), sizeof address);
    };
    const std::uint8_t* const bytes = metrics.address.wire().data();
    if (metrics.address.is_ipv4()) {
        return bind(
            sockaddr_in{.sin_family = AF_INET, .sin_port = htons(metrics.port), .sin_addr = load<in_addr>(bytes)});
    }
    return bind(
        sockaddr_in6{.sin6_family = AF_INET6, .sin6_port = htons(metrics.port), .sin6_addr = load<in6_addr>(bytes)});
}

std::string_view remedy_for(int error) {
    switch (error) {
    case EADDRINUSE:
        return "choose another 'port', or end the program that `ss -ltnp` shows on it";
    case EACCES:
        return "choose a 'port' from 1024, or grant CAP_NET_BIND_SERVICE";
    default:
        return "choose an 'address' that `ip address` lists, on a device that is up";
    }
}

bufferevent* connection_of(evhttp_request* request) {
    evhttp_connection* const connection = evhttp_request_get_connection(request);
    return connection != nullptr ? evhttp_connection_get_bufferevent(connection) : nullptr;
}

}  // namespace

Result<std::unique_ptr<MetricsServer>> MetricsServer::listen(EventLoop& loop, const Gateway& gateway,
                                                             const config::Config& config) {
    if (!config.metrics) {
        return nullptr;
    }
    evconnlistener* const listener = bind_to(loop, *config.metrics);
    if (listener == nullptr) {
        const int error = errno;
        const Error cause{fmt::format("cannot listen on port {} of {}: {}; {}", config.metrics->port,
                                      config.metrics->address, system_cause(error), remedy_for(error))};
        return tl::unexpected(error_at(config, config.metrics->position, "metrics", cause));
    }
    return std::unique_ptr<MetricsServer>{new MetricsServer{loop, gateway, listener}};
}

MetricsServer::MetricsServer(EventLoop& loop, const Gateway& gateway, evconnlistener* listener)
    : gateway_(gateway),
      doorkeeper_(loop, listener, most_scrapers),
      http_(evhttp_new(loop.base()), evhttp_free),
      timer_(loop, [this] { advance(); }) {
    if (!http_ || evhttp_bind_listener(http_.get(), listener) == nullptr) {
        throw std::bad_alloc{};
    }
    evhttp_set_allowed_methods(http_.get(), EVHTTP_REQ_GET);
    evhttp_set_max_headers_size(http_.get(), longest_headers);
    evhttp_set_max_body_size(http_.get(), 0);
    evhttp_set_bevcb(
        http_.get(), [](event_base*, void* doorkeeper) { return static_cast<Doorkeeper*>(doorkeeper)->admit(-1); },
        &doorkeeper_);
    evhttp_set_gencb(
        http_.get(),
        [](evhttp_request* request, void* self) { static_cast<MetricsServer*>(self)->on_request(request); }, this);
}

MetricsServer::~MetricsServer() {
    for (evhttp_request* const request : waiting_) {
        if (connection_of(request) == nullptr) {
            evhttp_request_free(request);  // the others go with their connections
        }
    }
}

// A connection serves one request, so that an idle one is always a stalled one.
void MetricsServer::on_request(evhttp_request* request) {
    evkeyvalq* const headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Connection", "close");
    const char* const path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    if (path == nullptr || std::strcmp(path, "/metrics") != 0) {
        evhttp_send_error(request, HTTP_NOTFOUND, "Not Found: try /metrics");
        return;
    }
    evhttp_add_header(headers, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    doorkeeper_.excuse(connection_of(request));
    waiting_.push_back(request);
    if (!scrape_) {
        scrape_ = std::make_unique<Scrape>(gateway_);
        timer_.fire_in({});
    }
}

void MetricsServer::advance() {
    if (scrape_->advance()) {
        timer_.fire_in({});
        return;
    }
    const auto text = std::make_shared<const std::string>(std::exchange(scrape_, nullptr)->take_text());
    for (evhttp_request* const request : std::exchange(waiting_, {})) {
        answer(request, text);
    }
}

// If the client has gone, this only frees the request.
void MetricsServer::answer(evhttp_request* request, const SharedText& text) {
    doorkeeper_.wait_for(connection_of(request));
    const auto release = [](const void*, std::size_t, void* share) { delete static_cast<SharedText*>(share); };
    evbuffer_add_reference(evhttp_request_get_output_buffer(request), text->data(), text->size(), release,
                           new SharedText{text});
    evhttp_send_reply(request, HTTP_OK, "OK", nullptr);
}

}  // namespace isthmus
