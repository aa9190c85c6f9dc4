#include "control/capture/capture_service.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include "control/gateway.hpp"
#include "control/log.hpp"
#include "lib/base/text.hpp"

namespace isthmus {
namespace {

using capture::DataLink;
using capture::Tap;

constexpr Duration review_interval = std::chrono::milliseconds{100};

std::string name_of(const CaptureService::Source& source) {
    return !source.port.empty()        ? "port " + source.port
           : !source.interface.empty() ? "interface " + source.interface
                                       : "all drops";
}

template <class T>
T& grown_to(std::vector<T>& items, std::size_t index) {
    items.resize(std::max(items.size(), index + 1));
    return items[index];
}

}  // namespace

CaptureService::CaptureService(EventLoop& loop, const Gateway& gateway, Dataplane& dataplane)
    : loop_(loop), gateway_(gateway), switchboard_(dataplane), timer_(loop, [this] { review(); }) {}

Result<Tap::Point> CaptureService::locate(const Source& source) const {
    if (!source.interface.empty()) {
        const Interface* const interface = gateway_.network().interfaces().find(source.interface);
        if (interface == nullptr || interface->is_underlay) {
            return fail("there is no interface {}; `isthmus show interfaces` lists them", quote(source.interface));
        }
        return Tap::Point{Tap::Scope::interface, static_cast<std::size_t>(interface->id)};
    }
    if (source.port.empty()) {
        return Tap::Point{Tap::Scope::gateway};
    }
    const std::vector<config::Port>& configured = gateway_.config().ports;
    const std::size_t index = std::ranges::find(configured, source.port, &config::Port::name) - configured.begin();
    if (index == configured.size()) {
        return fail("there is no port {}; `isthmus show ports` lists them", quote(source.port));
    }
    const OpenPort& port = gateway_.ports()[index];
    if (!port.ethernet) {
        return Tap::Point{Tap::Scope::adapter, index};
    }
    return Tap::Point{Tap::Scope::device, port.ethernet->device().id(),
                      port.is_infiniband() ? DataLink::infiniband : DataLink::ethernet};
}

Result<Descriptor> CaptureService::start(Order order, const Descriptor& connection) {
    review();
    if (sessions_.size() == most_captures) {
        return fail("{} captures are running, which is the most; end one", most_captures);
    }
    const Result<Tap::Point> point = locate(order.source);
    if (!point) {
        return failure_of(point);
    }
    if (point->link_type != order.tap.point.link_type) {
        return fail("the link type of {} is {}", name_of(order.source), static_cast<unsigned>(point->link_type));
    }
    Descriptor kept{fcntl(connection.get(), F_DUPFD_CLOEXEC, 0)};
    if (!kept) {
        return fail("the gateway cannot keep the connection: {}", system_cause());
    }
    const capture::Rings::Shape shape{gateway_.dataplane().worker_count(), order.buffer_size};
    Result<Descriptor> memory = capture::Rings::allocate(shape);
    auto rings = memory.and_then([&](const Descriptor& made) { return capture::Rings::map(made, shape); });
    if (!rings) {
        return failure_of(rings);
    }
    order.tap.point = *point;
    order.tap.rings = std::move(*rings);
    Session& session = sessions_.emplace_back(Session{std::move(order.source), std::move(order.tap), std::move(kept)});
    if (const Result<> published = publish(); !published) {
        sessions_.pop_back();
        return failure_of(published);
    }
    // The command says nothing more, so whatever can be read is its end.
    session.watcher = Trigger::when_readable(loop_, session.connection.get(), [this, &session] {
        if (!std::exchange(session.is_over, true)) {
            timer_.fire_in({});  // only once: the socket stays readable, and setting the timer again puts it off
        }
    });
    timer_.fire_in(review_interval);
    log::info("capture of {} begins", name_of(session.source));
    return memory;
}

void CaptureService::review() {
    if (sessions_.empty()) {
        return;
    }
    bool has_changed = list_places() != places_;
    for (Session& session : sessions_) {
        if (const Result<Tap::Point> point = locate(session.source)) {
            session.tap.point = *point;  // if it has moved, the places have changed
        } else {
            const std::string farewell = fmt::format("{} has been removed\n", name_of(session.source));
            send(session.connection.get(), farewell.data(), farewell.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
            session.is_over = true;
        }
        if (session.is_over) {
            log::info("capture of {} ends", name_of(session.source));
            has_changed = true;
        }
    }
    std::erase_if(sessions_, [](const Session& session) { return session.is_over; });
    if (has_changed) {
        std::ignore = publish();  // each of these taps has been published before
    }
    timer_.fire_in(review_interval);
}

capture::Places CaptureService::list_places() const {
    capture::Places places;
    for (std::size_t index = 0; index < gateway_.ports().size(); ++index) {
        if (const auto& ethernet = gateway_.ports()[index].ethernet) {
            grown_to(places.devices, ethernet->device().id()) = gateway_.config().ports[index].name;
        }
    }
    for (const Interface& interface : gateway_.network().interfaces()) {
        grown_to(places.interfaces, static_cast<std::size_t>(interface.id)) = {interface.name, interface.port};
    }
    return places;
}

Result<> CaptureService::publish() {
    std::vector<Tap> taps;
    for (const Session& session : sessions_) {
        taps.push_back(session.tap);
    }
    places_ = list_places();
    return switchboard_.publish(std::move(taps), places_);
}

}  // namespace isthmus
