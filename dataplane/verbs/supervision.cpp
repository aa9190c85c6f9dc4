// A verbs port's life cycle: it follows the adapter's events, and opens the adapter again when nothing less helps.
#include <sys/epoll.h>

#include <algorithm>

#include "dataplane/clock.hpp"
#include "dataplane/verbs/mad_channel.hpp"
#include "dataplane/verbs/reliable_service.hpp"
#include "dataplane/verbs/supervised_pair.hpp"
#include "dataplane/verbs/verbs_port.hpp"
#include "lib/base/back_off.hpp"
#include "lib/base/format.hpp"
#include "lib/base/random.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

constexpr BackOff opening_delay{100ms, 2s};
// No event tells of a RoCE port's new MTU, nor on ConnectX of a new manager that asks nobody to reregister.
constexpr Duration reading_interval = 1s;

}  // namespace

Result<> VerbsPort::start() {
    return enter_service(std::move(unstarted_));
}

void VerbsPort::stop() {
    for (const auto& pair : pairs_) {
        pair->queues().seize();
    }
    if (reliable_) {
        reliable_->seize();
    }
    close_session();
}

std::optional<PortEvent> VerbsPort::poll_event() {
    if (const auto event = events_.take()) {
        return event;
    }
    const Instant now = clock_now();
    if (outage_) {
        reopen(now);
    } else if (const Result<> maintained = maintain(now); !maintained) {
        leave_service(maintained.error());
    }
    return events_.take();
}

Result<> VerbsPort::enter_service(std::shared_ptr<verbs::Adapter> adapter) {
    if (adapter->link_layer() != link_layer_) {
        return fail("its link layer is now {}; change it back, or restart the gateway", adapter->link_layer());
    }
    if (link_layer_ == LinkLayer::infiniband) {
        auto mads = verbs::MadChannel::open(*adapter);
        if (!mads) {
            return failure_of(mads);
        }
        mads_ = std::move(*mads);
        watch(mads_->descriptor(), true);
    }
    auto keys = verbs::MemoryKeys::register_pools(*adapter);
    if (!keys) {
        return failure_of(keys);
    }
    session_ = std::make_unique<verbs::Session>(verbs::Session{std::move(adapter), std::move(*keys)});
    watch(session_->adapter->context()->async_fd, true);
    for (const auto& pair : pairs_) {
        if (Result<> opened = pair->open(*session_, settings_.queue_depth()); !opened) {
            return opened;
        }
    }
    if (reliable_) {
        offer_connections();
    }
    has_new_pkeys_ = true;
    return read_port();
}

void VerbsPort::offer_connections() {
    reliable_->open(*session_);
    if (const verbs::CmChannel* const channel = reliable_->channel()) {
        watch(channel->descriptor(), true);
    }
}

void VerbsPort::leave_service(const Error& cause) {
    outage_ = cause;
    next_opening_ = clock_now() + opening_delay.after(0, random_seed());
    failed_openings_ = 0;
    if (!events_.is_active()) {
        warn_(check_active().error().message);  // no event will
    }
    events_.take_down();
    close_session();
}

bool VerbsPort::close_session() {
    mads_.reset();
    if (session_) {
        watch(session_->adapter->context()->async_fd, false);
    }
    if (reliable_ && reliable_->channel() != nullptr) {
        watch(reliable_->channel()->descriptor(), false);
    }
    const bool has_connections = reliable_ && !reliable_->close();
    if (std::ranges::count(pairs_, false, &verbs::SupervisedPair::close) != 0 || has_connections) {
        return false;
    }
    session_.reset();
    return true;
}

void VerbsPort::reopen(Instant now) {
    if (!close_session() || now < next_opening_) {
        return;
    }
    // Devices that come back may swap their names, and another InfiniBand port may be on another fabric.
    const AdapterName name = link_layer_ == LinkLayer::infiniband ? AdapterName{.guid = guid_} : settings_.adapter;
    const Result<> opened = verbs::Adapter::open(name).and_then(
        [&](auto&& adapter) { return enter_service(std::forward<decltype(adapter)>(adapter)); });
    if (opened) {
        outage_.reset();
        ++reopenings_;
        return;
    }
    close_session();
    next_opening_ = now + opening_delay.after(++failed_openings_, random_seed());
    if (std::exchange(outage_->message, opened.error().message) != opened.error().message) {
        warn_(fmt::format("cannot open the adapter again yet: {}", opened.error().message));
    }
}

Result<> VerbsPort::maintain(Instant now) {
    Result<> result = read_events().and_then([&] { return now >= next_reading_ ? read_port() : Result<>{}; });
    for (const auto& pair : pairs_) {
        result = result.and_then([&] { return pair->maintain(now); });
    }
    return reliable_ ? result.and_then([&] { return reliable_->maintain(now); }) : result;
}

Result<> VerbsPort::read_events() {
    ibv_async_event event{};
    while (ibv_get_async_event(session_->adapter->context(), &event) == 0) {
        Result<> handled = on_event(event);
        ibv_ack_async_event(&event);  // or destroying its subject would wait for ever
        if (!handled) {
            return handled;
        }
    }
    return errno == EAGAIN || errno == EINTR ? Result<>{} : fail("the device has been removed");
}

Result<> VerbsPort::on_event(const ibv_async_event& event) {
    switch (event.event_type) {
    case IBV_EVENT_DEVICE_FATAL:
        return fail("the device reports a fatal error, or has been removed");
    case IBV_EVENT_CQ_ERR:
        return fail("a completion queue has failed");
    case IBV_EVENT_SRQ_ERR:
        return fail("a shared receive queue has failed");
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
        if (event.element.qp->srq != nullptr) {
            reliable_->on_event(event);
        } else if (event.event_type != IBV_EVENT_QP_LAST_WQE_REACHED) {
            static_cast<verbs::SupervisedPair*>(event.element.qp->qp_context)
                ->note_error(fmt::format("the adapter reports a {}", ibv_event_type_str(event.event_type)));
        }
        return {};
    // The state may have come back to what it was, and the manager have forgotten us all the same.
    case IBV_EVENT_PORT_ACTIVE:
    case IBV_EVENT_CLIENT_REREGISTER:
    case IBV_EVENT_SM_CHANGE:
    case IBV_EVENT_LID_CHANGE:
        must_register_ |=
            link_layer_ == LinkLayer::infiniband && event.element.port_num == session_->adapter->name().port_number;
        [[fallthrough]];
    case IBV_EVENT_PORT_ERR:
    case IBV_EVENT_PKEY_CHANGE:
    case IBV_EVENT_GID_CHANGE:
        has_new_pkeys_ = true;
        next_reading_ = {};
        return {};
    default:
        return {};
    }
}

Result<> VerbsPort::read_port() {
    const verbs::Adapter& adapter = *session_->adapter;
    const bool is_roce = link_layer_ == LinkLayer::ethernet;
    // The P_Key table is read from sysfs slot by slot.
    const bool reads_pkeys = std::exchange(has_new_pkeys_, false);
    const auto port = adapter.query_port(reads_pkeys ? nullptr : &events_.port().pkeys);
    if (!port) {
        return failure_of(port);
    }
    next_reading_ = clock_now() + reading_interval;
    const bool has_new_mtu = port->mtu != events_.port().mtu;
    const bool has_new_keys = port->pkeys != events_.port().pkeys || port->lid != events_.port().lid;
    bool has_new_table = false;
    if (!is_roce) {
        gids_.follow(*port);
    } else if (auto table = adapter.query_gids()) {  // or else the next reading brings it
        has_new_table = gids_.follow(std::move(*table));
    }
    events_.update(*port, std::exchange(must_register_, false));
    if (has_new_mtu || has_new_table) {
        events_.note_address_change();
    }
    if (has_new_keys || has_new_mtu || has_new_table) {
        std::ranges::for_each(pairs_, &verbs::SupervisedPair::follow_port);
        if (reliable_) {
            reliable_->follow_port();
        }
    }
    if (reliable_ && reliable_->is_worth_retrying()) {
        offer_connections();
        if (reliable_->check_usable()) {
            events_.note_address_change();  // the flags in the link addresses
        }
    }
    return {};
}

void VerbsPort::watch(int descriptor, bool wanted) const {
    epoll_event readable{.events = EPOLLIN};
    epoll_ctl(news_.get(), wanted ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, descriptor, &readable);
}

}  // namespace isthmus
