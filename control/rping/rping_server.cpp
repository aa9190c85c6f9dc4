#include "control/rping/rping_server.hpp"

#include <algorithm>

#include "control/log.hpp"
#include "control/rping/exchange.hpp"
#include "lib/cm/ip_addressing.hpp"
#include "lib/rping/server.hpp"

namespace isthmus {

class RpingServer::Session final : Connection::Observer {
public:
    Session(RpingServer& server, const IpAddress& client) : server_(server), client_(client) { note_progress(); }

    Result<> accept(ConnectionRequest& request) {
        return request.accept(rping_terms(request.pkey()), *this).map([&](std::unique_ptr<Connection> accepted) {
            connection_ = std::move(accepted);
            connection_->pair().add_receives(rping_receives);
        });
    }

    Instant deadline() const { return deadline_; }
    bool is_open() const { return connection_ != nullptr; }

    void end(std::string_view cause) {
        log::debug("port {}: the rping session of {} has ended: {}", server_.settings_.port_name, client_, cause);
        connection_.reset();
        server_.sweep_timer_.fire_in({});
    }

private:
    void on_established() override { note_progress(); }
    void on_closed(const Result<>& how) override { end(how ? "it has disconnected" : how.error().message); }

    void on_work_done(const WorkResult& result, Bytes payload) override {
        note_progress();
        const auto post = [&](const std::optional<rping::Request>& next) {
            return post_rping_request(*connection_, next);
        };
        const auto read = [&] { return protocol_.on_message(payload); };
        const Result<> step = result.is_arrival ? take_rping_message(*connection_, result).and_then(read).and_then(post)
                                                : post(protocol_.on_done(result.operation, payload));
        if (!step) {
            end(step.error().message);
        }
    }

    void note_progress() { deadline_ = EventLoop::now() + server_.settings_.idle_time; }

    RpingServer& server_;
    IpAddress client_;
    rping::Server protocol_;
    Instant deadline_;
    std::unique_ptr<Connection> connection_;
};

Result<std::unique_ptr<RpingServer>> RpingServer::listen(EventLoop& loop, Connector& connector, Settings settings) {
    std::unique_ptr<RpingServer> server{new RpingServer{loop, std::move(settings)}};
    const auto on_request = [self = server.get()](ConnectionRequest& request) {
        if (const Result<> admitted = self->admit(request); !admitted) {
            log::debug("port {}: refused rping from {}: {}", self->settings_.port_name,
                       IpAddress::from_gid(request.path().destination.gid), admitted.error().message);
        }
    };
    auto listener = connector.listen(cm::ip_service_id(server->settings_.service_port), on_request);
    if (!listener) {
        return failure_of(listener);
    }
    server->listener_ = std::move(*listener);
    return server;
}

RpingServer::RpingServer(EventLoop& loop, Settings settings)
    : settings_(std::move(settings)), sweep_timer_(loop, [this] { sweep(); }) {}

RpingServer::~RpingServer() = default;

Result<> RpingServer::admit(ConnectionRequest& request) {
    const AddressVector& back = request.path().destination;
    const auto header = cm::parse_ip_header(request.private_data());
    if (!header || header->source.gid() != back.gid || header->destination != settings_.address_of(back.entry)) {
        request.reject(ConnectionRequest::Refusal::consumer);
        return fail("its IP header does not name the two ends of its path");
    }
    if (sessions_.size() >= settings_.most_sessions) {
        request.reject(ConnectionRequest::Refusal::no_resources);
        return fail("the server has {} sessions already", sessions_.size());
    }
    sweep_timer_.fire_in({});
    return sessions_.emplace_back(*this, header->source).accept(request);
}

// Sessions are removed only here, so none goes while it is being called.
void RpingServer::sweep() {
    for (Session& session : sessions_) {
        if (session.is_open() && session.deadline() <= EventLoop::now()) {
            session.end("it has gone quiet");
        }
    }
    sessions_.remove_if([](const Session& session) { return !session.is_open(); });
    if (!sessions_.empty()) {
        sweep_timer_.fire_at(std::ranges::min_element(sessions_, {}, &Session::deadline)->deadline());
    }
}

}  // namespace isthmus
