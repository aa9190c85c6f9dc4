// A verbs port as the fabric boundary sees it. Its life cycle is in supervision.cpp.
#include "dataplane/verbs/verbs_port.hpp"

#include <sys/epoll.h>

#include "dataplane/verbs/mad_channel.hpp"
#include "dataplane/verbs/supervised_pair.hpp"
#include "dataplane/worker/channel.hpp"
#include "dataplane/worker/worker.hpp"
#include "lib/base/format.hpp"
#include "lib/sa/diagnosis.hpp"

namespace isthmus {
namespace {

int socket_of(const verbs::Adapter& adapter) {
    // Without hugepages all memory counts as on no node.
    const auto node = adapter.numa_node();
    return node && rte_eal_has_hugepages() != 0 ? static_cast<int>(*node) : SOCKET_ID_ANY;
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
    const unsigned ring_size = settings.spreading().ring_size();
    for (std::size_t index = 0; index < settings.queue_pairs; ++index) {
        const std::size_t owner = settings.owner_of(index);
        pairs_.push_back(std::make_unique<verbs::SupervisedPair>(
            verbs::SupervisedPair::Surroundings{events_.port(), gids_, reclaimer, channel.drops(), warn_}, owner,
            pool_.get()));
        shares_[owner].pairs.push_back(pairs_.back().get());
        for (std::size_t worker = 0; worker < settings.worker_count; ++worker) {
            if (worker != owner) {
                handover_.connect(worker, owner, ring_size);
            }
        }
    }
    handover_.report_to(reclaimer);
}

VerbsPort::~VerbsPort() {
    stop();
}

void VerbsPort::poll(Worker& worker, Burst<Completion>& completions) {
    worker.note_work(
        handover_.drain(worker.index(), [&](std::span<SendRequest> requests) { post_send(worker, requests); }));
    // Each is first in turn, as a burst has no room for all.
    Share& share = shares_[worker.index()];
    share.first = share.first + 1 < share.pairs.size() ? share.first + 1 : 0;
    const std::span pairs{share.pairs};
    for (const auto part : {pairs.subspan(share.first), pairs.first(share.first)}) {
        for (verbs::SupervisedPair* pair : part) {
            pair->queues().poll(worker, completions);
        }
    }
}

void VerbsPort::post_send(Worker& worker, std::span<SendRequest> requests) {
    while (!requests.empty()) {
        // Those of one queue pair are gathered, in their order, so that its doorbell rings once.
        const verbs::DatagramQueues* const queues = verbs::handle_of(requests.front()).queues;
        const auto is_other = [&](const SendRequest& request) { return verbs::handle_of(request).queues != queues; };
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
    verbs::DatagramQueues& queues = *verbs::handle_of(requests.front()).queues;
    if (queues.owner() == worker.index()) {
        queues.post(worker, requests);
        return;
    }
    for (const SendRequest& refused : handover_.push(worker.index(), queues.owner(), requests)) {
        worker.drop(refused.mbuf, Drop::handover_full);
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
    return fail("the port has no reliable connections");
}

Result<std::unique_ptr<ReliablePair>> VerbsPort::create_reliable_pair(const ReliablePair::Settings& /*settings*/) {
    return failure_of(check_connectable());
}

Result<> VerbsPort::send_mad(const AddressVector& to, const Mad& mad, Pkey pkey) {
    return check_carried(link_layer_, mad.management_class).and_then([&] { return check_active(); }).and_then([&] {
        const auto pkey_index = events_.port().find_pkey_index(pkey);
        if (mad.management_class != ManagementClass::subnet_administration) {
            return Result<>{fail("a verbs port sends management datagrams to the subnet administrator only")};
        }
        return pkey_index ? mads_->send(to, *pkey_index, mad) : fail("the port is not in the default partition");
    });
}

std::optional<ReceivedMad> VerbsPort::receive_mad() {
    if (!mads_) {
        return std::nullopt;
    }
    const auto received = mads_->receive();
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
    Statistics total{.queue_pairs = pairs_.size(), .reopenings = reopenings_};
    for (const auto& pair : pairs_) {
        const Traffic& received = pair->queues().receives.traffic();
        const Traffic& sent = pair->queues().sends.traffic();
        total.traffic.rx_packets += received.packets.get();
        total.traffic.rx_bytes += received.bytes.get();
        total.traffic.tx_packets += sent.packets.get();
        total.traffic.tx_bytes += sent.bytes.get();
        total.restarts += pair->restarts();
        const auto capacity = pair->capacity().value_or(verbs::HardwareQueue::Capacity{});
        total.queue_depth = capacity.depth;
        total.inline_size = capacity.inline_size;
    }
    return total;
}

}  // namespace isthmus
