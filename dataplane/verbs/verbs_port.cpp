// A verbs port as the fabric boundary sees it. Its life cycle is in supervision.cpp.
#include "dataplane/verbs/verbs_port.hpp"

#include <sys/epoll.h>

#include "dataplane/verbs/mad_channel.hpp"
#include "dataplane/verbs/reliable_service.hpp"
#include "dataplane/verbs/supervised_pair.hpp"
#include "dataplane/worker/channel.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/base/format.hpp"
#include "lib/sa/diagnosis.hpp"

namespace isthmus {
namespace {

int socket_of(const verbs::Adapter& adapter) {
    const auto node = adapter.numa_node();
    return node ? static_cast<int>(*node) : SOCKET_ID_ANY;
}

const verbs::TakingTurns* queues_of(const SendRequest& request) {
    if (request.handle->is_reliable) {
        return verbs::pair_of(request).queues;
    }
    return verbs::handle_of(request).queues;
}

void add_traffic(PortStatistics& total, const Traffic& received, const Traffic& sent) {
    total.rx_packets += received.packets.get();
    total.rx_bytes += received.bytes.get();
    total.tx_packets += sent.packets.get();
    total.tx_bytes += sent.bytes.get();
}

}  // namespace

Result<std::unique_ptr<VerbsPort>> VerbsPort::open(const VerbsSettings& settings, Reclaimer& reclaimer,
                                                   Channel& channel, Warner warn) {
    auto adapter = verbs::Adapter::open(settings.adapter);
    if (!adapter) {
        return failure_of(adapter);
    }
    if (((*adapter)->link_layer() == LinkLayer::ethernet) == settings.gids.empty()) {
        return fail("its link layer is {}, which the configuration was not read for; start again",
                    (*adapter)->link_layer());
    }
    return std::unique_ptr<VerbsPort>{
        new VerbsPort{settings, std::move(*adapter), reclaimer, channel, std::move(warn)}};
}

VerbsPort::VerbsPort(const VerbsSettings& settings, std::shared_ptr<verbs::Adapter> adapter, Reclaimer& reclaimer,
                     Channel& channel, Warner warn)
    : settings_(settings),
      warn_(std::move(warn)),
      link_layer_(adapter->link_layer()),
      guid_(adapter->guid()),
      driver_(adapter->driver()),
      pool_(settings.pool_shape(), socket_of(*adapter)),
      gids_(settings.gids),
      news_(epoll_create1(EPOLL_CLOEXEC)),
      unstarted_(std::move(adapter)),
      shares_(settings.worker_count),
      handover_(settings.worker_count) {
    if (!news_) {
        throw std::system_error{errno, std::generic_category(), "epoll_create1"};
    }
    const verbs::Surroundings surroundings{events_.port(), gids_, reclaimer, channel.drops(), warn_};
    for (std::size_t index = 0; index < settings.queue_pairs; ++index) {
        const std::size_t owner = settings.owner_of(index);
        pairs_.push_back(std::make_unique<verbs::SupervisedPair>(surroundings, owner, pool_.get()));
        shares_[owner].pairs.push_back(pairs_.back().get());
    }
    if (settings.connection_owners() != 0) {
        reliable_ = std::make_unique<verbs::ReliableService>(*this, surroundings, settings, pool_.get());
        for (const auto& queues : reliable_->queues()) {
            shares_[queues->owner()].reliable = queues.get();
        }
    }
    const Spreading shape = settings.spreading();
    for (const std::size_t owner : shape.pollers) {
        for (std::size_t worker = 0; worker < settings.worker_count; ++worker) {
            if (worker != owner) {
                handover_.connect(worker, owner, shape.ring_size());
            }
        }
    }
    handover_.report_to(reclaimer);
}

VerbsPort::~VerbsPort() {
    stop();
}

void VerbsPort::poll(Worker& worker, Burst<Completion>& completions) {
    worker.note_handed(
        handover_.drain(worker.index(), [&](std::span<SendRequest> requests) { post_send(worker, requests); }));
    // Each is first in turn, as a burst has no room for all.
    Share& share = shares_[worker.index()];
    const std::size_t count = share.pairs.size() + (share.reliable != nullptr ? 1 : 0);
    share.first = share.first + 1 < count ? share.first + 1 : 0;
    for (std::size_t turn = share.first; turn < share.first + count; ++turn) {
        if (const std::size_t index = turn < count ? turn : turn - count; index < share.pairs.size()) {
            share.pairs[index]->queues().poll(worker, completions);
        } else if (share.reliable != nullptr) {
            share.reliable->poll(worker, completions);
        }
    }
}

void VerbsPort::post_send(Worker& worker, std::span<SendRequest> requests) {
    while (!requests.empty()) {
        // Those for the same queues are gathered, in their order, so that each doorbell rings once.
        const verbs::TakingTurns* const queues = queues_of(requests.front());
        const auto is_other = [&](const SendRequest& request) { return queues_of(request) != queues; };
        std::size_t run = std::ranges::find_if(requests, is_other) - requests.begin();
        Burst<SendRequest> others;
        for (const SendRequest& request : requests.subspan(run)) {
            (is_other(request) ? others.add() : requests[run++]) = request;
        }
        std::ranges::copy(others, requests.subspan(run).begin());
        post_run(worker, requests.first(run));
        requests = requests.subspan(run);
    }
}

void VerbsPort::post_run(Worker& worker, std::span<SendRequest> requests) {
    const SendRequest& first = requests.front();
    if (const std::size_t owner = queues_of(first)->owner(); owner != worker.index()) {
        for (const SendRequest& refused : handover_.push(worker.index(), owner, requests)) {
            worker.drop(refused.mbuf, Drop::handover_full);
        }
    } else if (first.handle->is_reliable) {
        verbs::pair_of(first).queues->post(worker, requests);
    } else {
        verbs::handle_of(first).queues->post(worker, requests);
    }
}

Result<> VerbsPort::check_active() const {
    if (outage_) {
        return fail("the adapter is out of service: {}", outage_->message);
    }
    if (link_layer_ == LinkLayer::ethernet && !events_.is_active()) {
        return fail("the port's link is down");
    }
    return sa::check_active(events_.port());
}

Result<PortInfo> VerbsPort::query_port() const {
    return check_carried(link_layer_, ManagementClass::subnet_lid_routed).map([&] { return events_.port(); });
}

Result<std::unique_ptr<QueuePair>> VerbsPort::create_queue_pair(std::uint32_t context, std::optional<Qpn> qpn) {
    if (qpn) {
        return fail("an adapter chooses its own queue pair numbers");
    }
    const auto free = std::ranges::find_if_not(pairs_, &verbs::SupervisedPair::is_claimed);
    if (free == pairs_.end()) {
        return fail("the port was opened for {} queue pairs", pairs_.size());
    }
    return (*free)->claim(context);
}

Result<> VerbsPort::check_connectable() const {
    return reliable_ ? reliable_->check_usable() : fail("no interface of the port has 'mode: connected'");
}

Result<std::unique_ptr<ReliablePair>> VerbsPort::create_reliable_pair(const ReliablePair::Settings& settings) {
    return check_connectable().and_then([&] { return reliable_->create_pair(settings); });
}

std::optional<ConnectionNews> VerbsPort::poll_connection_news() {
    return reliable_ ? reliable_->take_news() : std::nullopt;
}

Result<> VerbsPort::send_mad(const AddressVector& to, const Mad& mad, Pkey pkey) {
    return check_carried(link_layer_, mad.management_class).and_then([&] { return check_active(); }).and_then([&] {
        if (mad.management_class == ManagementClass::connection) {
            return check_connectable().and_then([&] {
                auto* const channel = reliable_->channel();
                return channel != nullptr ? channel->send(to, mad, pkey) : fail("the adapter is closed");
            });
        }
        if (mad.management_class != ManagementClass::subnet_administration) {
            return Result<>{fail(
                "a verbs port sends management datagrams to the subnet administrator and to connection managers only")};
        }
        const auto pkey_index = events_.port().find_pkey_index(pkey);
        return pkey_index ? mads_->send(to, *pkey_index, mad) : fail("the port is not in the default partition");
    });
}

std::optional<ReceivedMad> VerbsPort::receive_mad() {
    Result<std::optional<ReceivedMad>> received = mads_ ? mads_->receive() : std::nullopt;
    if (received && !*received && reliable_ && reliable_->channel() != nullptr) {
        received = reliable_->channel()->receive();
    }
    if (!received) {
        leave_service(received.error());
    }
    return received.value_or(std::nullopt);
}

bool VerbsPort::shares_memberships() const {
    return link_layer_ == LinkLayer::infiniband && verbs::is_ipoib_loaded();
}

Result<VerbsPort::Resolver> VerbsPort::resolver_for(const AddressVector& to) const {
    return check_active().and_then([&] { return gids_.locate(to.entry); }).map([&](const KernelGid& own) {
        return Resolver{[adapter = session_->adapter, index = own.index, to] {
            return verbs::Address::create(adapter, index, to).map([](std::shared_ptr<const void> made) {
                return made;
            });
        }};
    });
}

VerbsPort::Statistics VerbsPort::statistics() const {
    Statistics total{.reopenings = reopenings_};
    for (const auto& pair : pairs_) {
        add_traffic(total.traffic, pair->queues().receives.traffic(), pair->queues().sends.traffic());
        total.queue_pairs += pair->is_claimed() ? 1 : 0;
        total.restarts += pair->restarts();
        const auto capacity = pair->capacity().value_or(verbs::HardwareQueue::Capacity{});
        total.queue_depth = capacity.depth;
        total.inline_size = capacity.inline_size;
    }
    for (const Share& share : shares_) {
        if (share.reliable != nullptr) {
            add_traffic(total.traffic, share.reliable->receives.traffic(), share.reliable->sends.traffic());
        }
    }
    return total;
}

}  // namespace isthmus
