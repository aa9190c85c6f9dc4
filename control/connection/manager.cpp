#include "control/connection/manager.hpp"

#include "control/log.hpp"
#include "lib/base/overloaded.hpp"
#include "lib/base/random.hpp"

namespace isthmus {
namespace {

using cm::Machine;

constexpr std::uint8_t without_ecn = 0xfc;
constexpr std::string_view stopping = "the gateway is stopping";

bool every_way(const AddressVector& /*to*/, Pkey /*pkey*/) {
    return true;
}

}  // namespace

class ConnectionManager::Managed final : public Connection {
public:
    Managed(ConnectionManager& manager, std::unique_ptr<ReliablePair> pair, Observer& its_observer)
        : observer(its_observer), manager_(manager), pair_(std::move(pair)) {}

    // Abandoning only sends, so it reaches none of apply()'s checked accesses, and no action is ever valueless.
    // NOLINTNEXTLINE(bugprone-exception-escape)
    ~Managed() override {
        if (const cm::Id open = id; open != 0) {
            manager_.release(*this);
            manager_.apply(manager_.machine_.abandon(open, EventLoop::now()));
        }
    }

    ReliablePair& pair() override { return *pair_; }
    const ReliablePair& pair() const override { return *pair_; }
    Status status() const override { return state; }

    Observer& observer;
    cm::Id id = 0;  // while it is open
    cm::Offer offer;
    Status state;

private:
    ConnectionManager& manager_;
    std::unique_ptr<ReliablePair> pair_;
};

class ConnectionManager::Incoming final : public ConnectionRequest {
public:
    Incoming(ConnectionManager& manager, const Arrival& arrival, PathRecord path)
        : manager_(manager),
          arrival_(arrival),
          request_(std::get<cm::Request>(arrival.message.body)),
          path_(std::move(path)) {}

    const PathRecord& path() const override { return path_; }
    Pkey pkey() const override { return request_.pkey; }
    Bytes private_data() const override { return request_.private_data; }

    Result<std::unique_ptr<Connection>> accept(const Connection::Terms& terms,
                                               Connection::Observer& observer) override {
        if (is_answered_) {
            return fail("the request has been answered already");
        }
        if (terms.pair.pkey.partition() != pkey().partition()) {
            reject(Refusal::consumer);
            return fail("the request is for P_Key {}, not {}", pkey(), terms.pair.pkey);
        }
        auto prepared = manager_.prepare(path_, terms, cm::Reply::private_size, observer);
        if (!prepared) {
            reject(Refusal::no_queue_pair);
            return failure_of(prepared);
        }
        Managed& connection = **prepared;
        const rc::Parameters parameters = cm::passive_parameters(connection.offer, request_);
        if (const Result<> connected = connection.pair().connect(path_.destination, parameters); !connected) {
            reject(Refusal::no_resources);
            return failure_of(connected);
        }
        is_answered_ = true;
        connection.state.remote = request_.qpn;
        cm::Reply reply = cm::make_reply(connection.offer, request_);
        reply.private_data = terms.private_data;
        manager_.adopt(connection, manager_.machine_.accept(path_.destination, arrival_.message, std::move(reply),
                                                            EventLoop::now()));
        return std::move(*prepared);
    }

    void reject(Refusal reason) override {
        if (!std::exchange(is_answered_, true)) {
            manager_.refuse(arrival_, static_cast<cm::Reason>(reason));
        }
    }

private:
    ConnectionManager& manager_;
    const Arrival& arrival_;
    const cm::Request& request_;
    PathRecord path_;
    bool is_answered_ = false;
};

class ConnectionManager::Listening final : public Listener {
public:
    Listening(ConnectionManager& manager, std::uint64_t service) : manager_(manager), service_(service) {}
    ~Listening() override { manager_.listeners_.erase(service_); }

private:
    ConnectionManager& manager_;
    std::uint64_t service_;
};

ConnectionManager::ConnectionManager(EventLoop& loop, FabricPort& port, Settings settings)
    : loop_(loop),
      port_(port),
      settings_(std::move(settings)),
      ways_(port, settings_.underlays, settings_.knows_mac),
      machine_(settings_.guid, random_seed()),
      random_(random_seed()),
      timer_(loop, [this] {
          timer_due_.reset();
          apply(machine_.advance(EventLoop::now()));
      }) {}

Result<> ConnectionManager::check_usable() const {
    return port_.check_connectable();
}

Result<std::unique_ptr<Connector::Listener>> ConnectionManager::listen(
    std::uint64_t service, std::function<void(ConnectionRequest&)> on_request) {
    if (!listeners_.try_emplace(service, std::move(on_request)).second) {
        return fail("service 0x{:016x} has a listener already", service);
    }
    return std::make_unique<Listening>(*this, service);
}

Result<std::unique_ptr<Connection>> ConnectionManager::connect(std::uint64_t service, const PathRecord& path,
                                                               const Connection::Terms& terms,
                                                               Connection::Observer& observer) {
    const auto described = check_usable().and_then([&] { return port_.check_active(); }).and_then([&] {
        return ways_.describe(path.destination);
    });
    if (!described) {
        return failure_of(described);
    }
    const std::uint16_t mtu = std::min(path.mtu, settings_.mtu());
    auto prepared = prepare({path.destination, mtu}, terms, cm::Request::private_size, observer);
    if (!prepared) {
        return failure_of(prepared);
    }
    Managed& connection = **prepared;
    connection.state.is_ours = true;
    cm::Request request = cm::make_request(connection.offer, mtu);
    request.service = service;
    request.pkey = terms.pair.pkey;
    request.path = *described;
    request.private_data = terms.private_data;
    adopt(connection, machine_.connect(path.destination, std::move(request), EventLoop::now()));
    return std::move(*prepared);
}

void ConnectionManager::find_path(GidIndex entry, const Gid& to,
                                  std::function<void(const Result<PathRecord>&)> answer) {
    loop_.post([this, entry, to, answer = std::move(answer)] {
        ways_.find(entry, to, 0, [this, answer](const Result<AddressVector>& way) {
            answer(way.map([&](const AddressVector& found) { return PathRecord{found, settings_.mtu()}; }));
        });
    });
}

std::optional<Drop> ConnectionManager::on_mad(const ReceivedMad& received) {
    const MadOrigin& origin = received.origin;
    if (!check_usable() || !ways_.can_answer_through(origin.entry)) {
        return Drop::no_connection_manager;
    }
    const auto message = cm::parse(received.mad);
    if (!message) {
        return Drop::mad_malformed;
    }
    const auto* const request = std::get_if<cm::Request>(&message->body);
    if (request == nullptr) {
        receive({origin, *message});
        return std::nullopt;
    }
    // Whatever becomes of a request, it needs the way back. With that known, it is decided in one go.
    const auto sequel = [this, origin, asked = *message](const Result<AddressVector>& back) {
        if (back) {
            receive({origin, asked, &*back});
        } else {
            log::debug("port {}: no way back to {}: {}", settings_.name, origin.gid, back.error().message);
            settings_.count_drop(Drop::unresolved);
        }
    };
    const bool has_room = ways_.find_back(origin, request->path.traffic_class & without_ecn, sequel);
    return has_room ? std::nullopt : std::optional{Drop::cm_overloaded};
}

void ConnectionManager::on_news(const ConnectionNews& news) {
    if (const Managed* const connection = find(news.qpn)) {
        if (news.failure) {
            ++(news.failure == rc::Failure::retries_exceeded       ? failures_.retries_exceeded
               : news.failure == rc::Failure::rnr_retries_exceeded ? failures_.rnr_retries_exceeded
                                                                   : failures_.other);
        }
        apply(news.failure ? machine_.abort(connection->id, Error{to_string(*news.failure)}, EventLoop::now())
                           : machine_.on_data(connection->id, EventLoop::now()));
    }
}

void ConnectionManager::on_work_done(Qpn qpn, const WorkResult& result, Bytes payload) {
    if (const Managed* const connection = find(qpn); connection != nullptr && !connection->state.is_established) {
        on_news({qpn, std::nullopt});
    }
    if (const Managed* const connection = find(qpn); connection != nullptr && connection->state.is_established) {
        connection->observer.on_work_done(result, payload);
    }
}

void ConnectionManager::on_port_event(PortEvent event) {
    if (event == PortEvent::down) {
        cut_off(every_way, Error{"the port is down"});
    } else if (const Result<> usable = check_usable(); !usable) {
        cut_off(every_way, usable.error());
    } else if (event == PortEvent::address_change) {
        on_address_change();
    } else if (const auto info = port_.query_port(); info && event == PortEvent::pkey_change) {
        cut_off([&](const AddressVector& /*to*/, Pkey pkey) { return !info->find_pkey(pkey); },
                Error{"the port has left the partition"});
    }
}

void ConnectionManager::on_address_change() {
    if (port_.link_layer() == LinkLayer::infiniband) {
        cut_off(every_way, Error{"the port's address has changed"});
        return;
    }
    const auto has_changed = [&](const AddressVector& to, Pkey /*pkey*/) {
        const GidEntry* const entry = port_.gids().find(to.entry);
        return entry == nullptr || entry->key != keys_[to.entry] || !settings_.has_entry(to.entry);
    };
    cut_off(has_changed, Error{"the GID entry has changed or gone"});
    abort_if([&](const Managed& connection) { return connection.state.path.mtu > settings_.mtu(); },
             Error{"the port's MTU has fallen below the connection's"});
}

void ConnectionManager::close() {
    is_closing_ = true;
    abort_if([](const Managed& /*connection*/) { return true; }, Error{std::string{stopping}});
}

// An observer may end any other connection, so each is looked up afresh.
void ConnectionManager::abort_if(const std::function<bool(const Managed&)>& is_concerned, const Error& cause) {
    for (auto next = by_id_.begin(); next != by_id_.end();) {
        const cm::Id id = next->first;
        if (is_concerned(*next->second)) {
            apply(machine_.abort(id, cause, EventLoop::now()));
        }
        next = by_id_.upper_bound(id);
    }
}

void ConnectionManager::cut_off(const std::function<bool(const AddressVector&, Pkey)>& is_concerned,
                                const Error& cause) {
    apply(machine_.cut_off(is_concerned, cause, EventLoop::now()));
}

void ConnectionManager::receive(const Arrival& arrival) {
    apply(machine_.receive(arrival.source(), arrival.message, EventLoop::now()), &arrival);
}

void ConnectionManager::apply(const Machine::Actions& actions, const Arrival* arrival) {
    // Messages go first: what an observer does may cause later ones.
    for (const Machine::Action& action : actions) {
        if (const auto* const sending = std::get_if<Machine::Send>(&action)) {
            send(sending->to, sending->mad, sending->pkey);
        } else if (const auto* const answering = std::get_if<Machine::Answer>(&action)) {
            answer(*arrival, answering->mad);
        }
    }
    const Overloaded tell{
        [](const Machine::Send&) {},
        [](const Machine::Answer&) {},
        [&](const Machine::Requested&) { on_request(*arrival); },
        [&](const Machine::Replied& replied) { on_reply(replied.id, replied.reply); },
        [&](const Machine::Established& established) { on_established(established.id); },
        [&](const Machine::Closed& closed) { on_closed(closed.id, closed.how); },
        [&](const Machine::Dropped& dropped) { settings_.count_drop(dropped.reason); },
    };
    for (const Machine::Action& action : actions) {
        std::visit(tell, action);
    }
    // Setting it anew for each message would put it off for as long as a flood lasts.
    if (const auto due = machine_.next_deadline(); std::exchange(timer_due_, due) != due) {
        timer_.fire_at(due);
    }
}

// To the protocol, a message that cannot be sent is a lost one.
void ConnectionManager::send(const AddressVector& to, const Mad& mad, Pkey pkey) {
    if (const Result<> sent = port_.send_mad(to, mad, pkey); !sent) {
        log::debug("port {}: cannot send to the connection manager of {}: {}", settings_.name, to.gid,
                   sent.error().message);
    }
}

void ConnectionManager::answer(const Arrival& arrival, const Mad& mad) {
    const auto sequel = [this, mad, pkey = arrival.origin.pkey](const Result<AddressVector>& back) {
        if (back) {
            send(*back, mad, pkey);
        } else {
            settings_.count_drop(Drop::unresolved);
        }
    };
    if (arrival.back != nullptr) {
        sequel(*arrival.back);
    } else if (!ways_.find_back(arrival.origin, 0, sequel)) {
        settings_.count_drop(Drop::cm_overloaded);
    }
}

void ConnectionManager::on_request(const Arrival& arrival) {
    const auto& request = std::get<cm::Request>(arrival.message.body);
    const auto way = ways_.follow(request, arrival.origin, *arrival.back);
    const auto listener = listeners_.find(request.service);
    const std::uint16_t mtu = mtu_of_code(request.mtu_code);
    if (!way) {
        refuse(arrival, way.error());
    } else if (listener == listeners_.end() || is_closing_) {
        settings_.count_drop(Drop::no_connection_manager);
        refuse(arrival, cm::Reason::no_listener);
    } else if (request.transport != 0) {
        refuse(arrival, cm::Reason::bad_transport);
    } else if (mtu == 0 || mtu > settings_.mtu()) {
        refuse(arrival, cm::Reason::bad_mtu);
    } else {
        Incoming incoming{*this, arrival, {*way, mtu}};
        const auto decide = listener->second;  // it may stop listening
        decide(incoming);
        incoming.reject(ConnectionRequest::Refusal::consumer);
    }
}

void ConnectionManager::refuse(const Arrival& arrival, cm::Reason reason) {
    const auto& request = std::get<cm::Request>(arrival.message.body);
    log::debug("port {}: refusing {} service 0x{:016x} with reason {}", settings_.name, request.path.sender_gid,
               request.service, static_cast<unsigned>(reason));
    apply(machine_.refuse(arrival.source(), arrival.message, reason, EventLoop::now()), &arrival);
}

void ConnectionManager::on_reply(cm::Id id, const cm::Reply& reply) {
    Managed* const connection = find(id);
    connection->state.remote = reply.qpn;
    const bool is_wanted = connection->observer.on_reply(reply.private_data);
    if (find(id) == nullptr) {
        return;
    }
    const PathRecord& path = connection->state.path;
    const Result<> connected =
        is_wanted
            ? connection->pair().connect(path.destination, cm::active_parameters(connection->offer, path.mtu, reply))
            : fail("the peer's reply is not acceptable");
    apply(connected ? machine_.confirm(id, EventLoop::now()) : machine_.abort(id, connected.error(), EventLoop::now()));
}

void ConnectionManager::on_established(cm::Id id) {
    if (Managed* const connection = find(id)) {
        connection->state.is_established = true;
        connection->observer.on_established();
    }
}

void ConnectionManager::on_closed(cm::Id id, const Result<>& how) {
    if (Managed* const connection = find(id)) {
        release(*connection);
        connection->observer.on_closed(how);
    }
}

Result<std::unique_ptr<ConnectionManager::Managed>> ConnectionManager::prepare(const PathRecord& path,
                                                                               const Connection::Terms& terms,
                                                                               std::size_t private_size,
                                                                               Connection::Observer& observer) {
    if (is_closing_) {
        return fail("{}", stopping);
    }
    if (terms.private_data.size() > private_size) {
        return fail("{} bytes of private data are more than the {} that fit", terms.private_data.size(), private_size);
    }
    auto pair = port_.create_reliable_pair(terms.pair);
    if (!pair) {
        return failure_of(pair);
    }
    auto connection = std::make_unique<Managed>(*this, std::move(*pair), observer);
    const Psn psn = settings_.first_psn.value_or(Psn{static_cast<std::uint32_t>(random_() & 0xffffff)});
    connection->offer = {settings_.guid, connection->pair().qpn(), psn, terms.reads};
    connection->state.path = path;
    if (const GidEntry* const entry = port_.gids().find(path.destination.entry)) {
        keys_[path.destination.entry] = entry->key;
    }
    return connection;
}

void ConnectionManager::adopt(Managed& connection, const Machine::Opened& opened) {
    connection.id = opened.id;
    by_id_[opened.id] = &connection;
    by_qpn_[connection.offer.qpn] = &connection;
    apply(opened.actions);
}

void ConnectionManager::release(Managed& connection) {
    by_id_.erase(std::exchange(connection.id, 0));
    by_qpn_.erase(connection.offer.qpn);
    connection.state.is_established = false;
}

ConnectionManager::Managed* ConnectionManager::find(cm::Id id) const {
    const auto found = by_id_.find(id);
    return found == by_id_.end() ? nullptr : found->second;
}

ConnectionManager::Managed* ConnectionManager::find(Qpn qpn) const {
    const auto found = by_qpn_.find(qpn);
    return found == by_qpn_.end() ? nullptr : found->second;
}

}  // namespace isthmus
