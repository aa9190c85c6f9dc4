#include "control/capture/capture_service.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include "control/capture/source_text.hpp"
#include "control/gateway.hpp"
#include "control/log.hpp"
#include "lib/base/text.hpp"

namespace isthmus {
namespace {

using capture::DataLink;
using capture::Tap;

constexpr Duration session_review_interval = std::chrono::milliseconds{100};

std::string name_of(const CaptureService::Source& source) {
    return capture_source_text(source.port, source.interface);
}

template <class T>
T& grown_to(std::vector<T>& items, std::size_t index) {
    items.resize(std::max(items.size(), index + 1));
    return items[index];
}

}  // namespace

CaptureService::CaptureService(EventLoop& loop, const Gateway& gateway, Dataplane& dataplane)
    : loop_(loop),
      gateway_(gateway),
      switchboard_(dataplane),
      timer_(loop, [this] { review(); }),
      allocator_(loop, 1) {}

Result<Tap::Point> CaptureService::locate(const Source& source) const {
    if (!source.interface.empty()) {
        return gateway_.network().interfaces().named(source.interface).map([](const Interface* interface) {
            return Tap::Point{Tap::Scope::interface, static_cast<std::size_t>(interface->id)};
        });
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

// Filling tens of megabytes takes tens of milliseconds, and giving them back several, so threads do both.
Result<CaptureService::Space> CaptureService::make_space(const capture::Rings::Shape& shape) {
    return capture::Rings::allocate(shape).and_then([&](Descriptor&& memory) {
        return capture::Rings::map(memory, shape).map([&](std::unique_ptr<capture::Rings> rings) {
            const auto dispose = [](capture::Rings* spent) {
                std::thread{std::default_delete<capture::Rings>{}, spent}.detach();
            };
            return Space{std::move(memory), {rings.release(), dispose}};
        });
    });
}

void CaptureService::start(Order order, Descriptor connection, Answer answer) {
    review();
    if (sessions_.size() + requests_.size() == most_captures) {
        answer(connection, fail("{} captures are running, which is the most; end one", most_captures));
        return;
    }
    const capture::Rings::Shape shape{gateway_.dataplane().worker_count(), order.buffer_size};
    requests_.push_back({std::move(order), std::move(connection), std::move(answer)});
    allocator_.submit([this, shape] {
        return [this, made = std::make_shared<Result<Space>>(make_space(shape))] {
            Request request = std::move(requests_.front());
            requests_.pop_front();
            request.answer(request.connection, std::move(*made).and_then([&](Space&& space) {
                return begin(std::move(request.order), request.connection, std::move(space));
            }));
        };
    });
}

Result<Descriptor> CaptureService::begin(Order order, const Descriptor& connection, Space space) {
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
    order.tap.point = *point;
    order.tap.rings = std::move(space.rings);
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
    timer_.fire_in(session_review_interval);
    log::info("capture of {} begins", name_of(session.source));
    return std::move(space.memory);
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
            ::send(session.connection.get(), farewell.data(), farewell.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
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
    timer_.fire_in(session_review_interval);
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
