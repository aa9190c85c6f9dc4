#include "control/rping/rping_run.hpp"

#include "control/rping/exchange.hpp"
#include "lib/cm/ip_addressing.hpp"

namespace isthmus {
namespace {

constexpr std::uint16_t dynamic_ports = 0xc000;  // the top quarter

}  // namespace

RpingRun::RpingRun(EventLoop& loop, Connector& connector, const Settings& settings)
    : connector_(connector),
      settings_(settings),
      client_(settings.count, settings.size, random_seed()),
      timer_(loop, [this] { on_timeout(); }),
      awaiting_path_(std::make_shared<RpingRun*>(this)) {
    proceed({});
    connector.find_path(settings.entry, settings.destination.gid(),
                        [waiter = std::weak_ptr{awaiting_path_}](const Result<PathRecord>& path) {
                            if (const auto run = waiter.lock()) {
                                (*run)->proceed(path.and_then(std::bind_front(&RpingRun::connect, *run)));
                            }
                        });
}

// As with ping, an interruption is a failure only if nothing has got through.
void RpingRun::stop() {
    if (!outcome_) {
        end(client_.completed() != 0 ? Result<>{} : fail("interrupted before the first iteration was complete"));
    }
}

std::uint64_t RpingRun::retransmissions() const {
    return connection_ ? connection_->pair().statistics().retransmissions : retransmissions_;
}

Result<> RpingRun::connect(const PathRecord& path) {
    path_mtu_ = path.mtu;
    Connection::Terms terms = rping_terms(default_pkey);
    terms.pair.regions = client_.regions();
    const auto source_port = static_cast<std::uint16_t>(random_seed() | dynamic_ports);
    terms.private_data = cm::build_ip_header({settings_.source, settings_.destination, source_port});
    return connector_.connect(cm::ip_service_id(settings_.service_port), path, terms, *this)
        .map([&](std::unique_ptr<Connection> connection) { connection_ = std::move(connection); });
}

void RpingRun::on_established() {
    is_established_ = true;
    connection_->pair().add_receives(rping_receives);
    proceed(post_rping_request(*connection_, client_.start(EventLoop::now())));
}

void RpingRun::on_closed(const Result<>& how) {
    const std::string cause = how ? "the server has disconnected" : how.error().message;
    if (!is_established_) {
        end(fail("cannot connect to {} port {}: {}; check that an rping server listens there", settings_.destination,
                 settings_.service_port, cause));
    } else {
        end(fail("{}{}", cause, size_hint()));
    }
}

void RpingRun::on_work_done(const WorkResult& result, Bytes payload) {
    const Instant now = EventLoop::now();
    const auto read = [&] { return client_.on_message(payload, now); };
    const rping::Client::Next next = result.is_arrival ? take_rping_message(*connection_, result).and_then(read)
                                                       : client_.on_acknowledged(result.took, now);
    proceed(next.and_then([&](const auto& request) { return post_rping_request(*connection_, request); }));
}

void RpingRun::on_timeout() {
    const double seconds = std::chrono::duration<double>{settings_.patience}.count();
    if (is_established_) {
        end(fail("the server did not {} within {:g} s{}", client_.awaited(), seconds, size_hint()));
    } else if (connection_) {
        end(
            fail("{} did not answer the connection request within {:g} s; check that it has RoCE of the entry's "
                 "version on that address",
                 settings_.destination, seconds));
    } else {
        end(fail("the next hop to {} did not answer on the underlay within {:g} s", settings_.destination, seconds));
    }
}

// A stock server whose buffer is too small fails in its first Read, and cannot tell us why.
std::string RpingRun::size_hint() const {
    constexpr std::uint32_t stock_size = 64;
    if (client_.completed() != 0 || settings_.size <= stock_size) {
        return "";
    }
    return fmt::format("; rdma-core's server needs a -S of at least {}", settings_.size);
}

void RpingRun::proceed(const Result<>& step) {
    if (!step || client_.is_done()) {
        end(step);
    } else {
        timer_.fire_in(settings_.patience);
    }
}

void RpingRun::end(const Result<>& how) {
    outcome_ = how;
    retransmissions_ = retransmissions();
    timer_.fire_at(std::nullopt);
    awaiting_path_.reset();
    connection_.reset();
}

}  // namespace isthmus
