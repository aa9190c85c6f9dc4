#include "dataplane/verbs/supervised_pair.hpp"

#include <algorithm>

#include "lib/base/back_off.hpp"
#include "lib/base/format.hpp"
#include "lib/base/random.hpp"
#include "lib/ipoib/mgid.hpp"
#include "lib/roce/mtu.hpp"

namespace isthmus::verbs {
namespace {

using namespace std::chrono_literals;

// Sends that stay in the queue keep other ports' buffers, and everything that waits to be freed behind them.
constexpr Duration longest_stall = 2s;
// An error this soon after the last one is part of the same trouble.
constexpr Duration error_memory = 10s;
constexpr BackOff restart_delay{2ms, 1s};
constexpr Duration attachment_interval = 1s;

/// The port's MTU says nothing about a VLAN's, which may be smaller.
Result<KernelGid> if_fits(unsigned ib_mtu, const KernelGid& row) {
    if (row.mtu != 0 && row.mtu < ib_mtu + roce_overhead) {
        return fail("the link's ib-mtu is {}, but {} has MTU {}; raise that to {}, or lower 'ib-mtu' on all nodes",
                    ib_mtu, row.interface, row.mtu, ib_mtu + roce_overhead);
    }
    return row;
}

}  // namespace

class SupervisedPair::Handle final : public QueuePair {
public:
    explicit Handle(SupervisedPair& pair) : pair_(pair) {}
    Handle(const Handle&) = delete;
    Handle& operator=(const Handle&) = delete;
    ~Handle() override { pair_.release(); }

    Qpn qpn() const override { return pair_.qpn_; }
    Result<> configure(const Attributes& attributes) override { return pair_.configure(attributes); }
    void reset() override { pair_.unconfigure(); }
    Result<std::unique_ptr<AddressHandle>> create_address_handle(const AddressVector& to, Qpn qpn) override {
        return pair_.create_address_handle(to, qpn);
    }
    Result<> attach(const AddressVector& group) override { return pair_.attach({group.gid, group.lid}); }
    void detach(const AddressVector& group) override { pair_.detach({group.gid, group.lid}); }

private:
    SupervisedPair& pair_;
};

SupervisedPair::SupervisedPair(Surroundings surroundings, std::size_t owner, rte_mempool* pool)
    : surroundings_(std::move(surroundings)), queues_(owner, pool) {
    surroundings_.reclaimer.watch(queues_.sends.progress(), Reclaimer::Stage::device);
}

Result<> SupervisedPair::open(const Session& session, unsigned depth) {
    return HardwareQueue::create(*session.adapter, depth, this).map([&](HardwareQueue&& hardware) {
        session_ = &session;
        qpn_ = hardware_.emplace(std::move(hardware)).qpn();
        queues_.sends.open(*session.adapter, *hardware_, session.keys);
        queues_.receives.open(*hardware_, session.keys);
        retry_attachments();
    });
}

bool SupervisedPair::close() {
    unconfigure();
    if (!queues_.is_stopped()) {
        return false;
    }
    if (hardware_) {
        hardware_->reset();  // so that it touches no buffer even if it cannot be destroyed
    }
    // A queue pair that is still attached cannot be destroyed.
    for (auto& [group, attachment] : attachments_) {
        if (std::exchange(attachment.is_made, false)) {
            hardware_->detach(group.first, group.second);
        }
    }
    hardware_.reset();
    discard_buffers();
    queues_.take_fault();
    error_.clear();
    session_ = nullptr;
    return true;
}

std::unique_ptr<QueuePair> SupervisedPair::claim(std::uint32_t context) {
    context_ = context;
    return std::make_unique<Handle>(*this);
}

void SupervisedPair::release() {
    unconfigure();
    while (!attachments_.empty()) {
        detach(attachments_.begin()->first);
    }
    context_.reset();
}

std::optional<HardwareQueue::Capacity> SupervisedPair::capacity() const {
    return hardware_ ? std::optional{hardware_->capacity()} : std::nullopt;
}

Result<> SupervisedPair::configure(const QueuePair::Attributes& attributes) {
    Result<> result = accept(attributes);
    // If it runs with other keys, it is started again as soon as its worker has stopped.
    if (result && !started_) {
        result = start();
    }
    if (result) {
        attributes_ = attributes;
    } else {
        unconfigure();
    }
    return result;
}

void SupervisedPair::unconfigure() {
    attributes_.reset();
    wanted_.reset();
    queues_.recall();
}

// The slot of a key that has moved may hold another partition's by now, so this does not wait for the interface.
void SupervisedPair::follow_port() {
    if (attributes_ && !accept(*attributes_)) {
        unconfigure();
    }
}

Result<> SupervisedPair::accept(const QueuePair::Attributes& attributes) {
    const PortInfo& port = surroundings_.port;
    if (!hardware_) {
        return fail("the adapter is out of service");
    }
    const auto pkey_index = surroundings_.pkey_index_of(attributes.pkey);
    if (!pkey_index) {
        return failure_of(pkey_index);
    }
    if (attributes.mtu > port.mtu) {
        return fail("the link's ib-mtu is {}, but the adapter carries only {}; raise the MTU of its network interface",
                    attributes.mtu, port.mtu);
    }
    const bool is_roce = session_->adapter->link_layer() == LinkLayer::ethernet;
    Acceptance acceptance{context_.value(), qpn_, port.lid, attributes.mtu};
    std::vector<SelectedGid> selected;
    Error missing{"the queue pair has no GID entry"};
    for (const GidIndex index : attributes.entries) {
        if (const auto found = surroundings_.gids.locate(index).and_then(std::bind_front(if_fits, attributes.mtu))) {
            const GidEntry& entry = *surroundings_.gids.table().find(index);
            selected.push_back({entry, *found});
            acceptance.entries.push_back({index, entry, is_roce ? entry.key.network_type() : NetworkType::infiniband});
        } else {
            missing = found.error();
        }
    }
    if (selected.empty()) {
        return tl::unexpected(missing);
    }
    return check_distinct(selected, surroundings_.gids.kernel_table(), attributes.has_own_qkey).map([&] {
        queues_.acceptance.publish(std::move(acceptance), surroundings_.reclaimer);
        wanted_ = {*pkey_index, attributes.qkey};
        if (wanted_ != started_) {
            queues_.recall();
        }
    });
}

Result<std::unique_ptr<AddressHandle>> SupervisedPair::create_address_handle(const AddressVector& to, Qpn qpn) {
    if (!attributes_ || std::ranges::count(attributes_->entries, to.entry) == 0) {
        return fail("queue pair {} does not accept GID entry {}", qpn_, to.entry.slot());
    }
    const auto& adapter = session_->adapter;
    const auto address_through = [&](const KernelGid& own) -> Result<std::shared_ptr<const Address>> {
        if (adapter->link_layer() == LinkLayer::infiniband || to.gid.is_multicast()) {
            return Address::create(adapter, own.index, to);
        }
        auto resolved = std::static_pointer_cast<const Address>(to.resolved);
        if (!resolved || resolved->adapter != adapter || resolved->gid_index != own.index) {
            return fail("the path to {} has not been resolved through the kernel's GID entry {}", to.gid, own.index);
        }
        return resolved;
    };
    return surroundings_.gids.locate(to.entry)
        .and_then(address_through)
        .map([&](std::shared_ptr<const Address> address) {
            auto made = std::make_unique<SendHandle>();
            made->queues = &queues_;
            made->handle = address->handle.get();
            made->adapter = adapter.get();
            made->qpn = qpn;
            made->qkey = attributes_->qkey;
            made->address = std::move(address);
            return std::unique_ptr<AddressHandle>{std::move(made)};
        });
}

// The kernel does not count attachments, so they are counted here. One that is refused is tried again.
Result<> SupervisedPair::attach(const Group& group) {
    Attachment& attachment = attachments_[group];
    ++attachment.users;
    if (attachment.is_made || !hardware_) {
        return {};
    }
    const Result<> attached = hardware_->attach(group.first, group.second);
    attachment.is_made = attached.has_value();
    attachment.is_reported = !attached;
    lacks_attachments_ |= !attached;
    return attached;
}

void SupervisedPair::detach(const Group& group) {
    const auto known = attachments_.find(group);
    if (known == attachments_.end() || --known->second.users != 0) {
        return;
    }
    if (known->second.is_made) {
        hardware_->detach(group.first, group.second);
    }
    attachments_.erase(known);
}

// If the adapter has too little room, the broadcast group gets it: without that the link is deaf.
void SupervisedPair::retry_attachments() {
    lacks_attachments_ = false;
    for (const bool is_broadcast : {true, false}) {
        for (auto& [group, attachment] : attachments_) {
            if (attachment.is_made || (group.first == broadcast_mgid(pkey_in(group.first))) != is_broadcast) {
                continue;
            }
            const Result<> attached = hardware_->attach(group.first, group.second);
            attachment.is_made = attached.has_value();
            lacks_attachments_ |= !attached;
            if (!std::exchange(attachment.is_reported, !attached) && !attached) {
                surroundings_.warn(fmt::format("cannot receive {}: {}", group.first, attached.error().message));
            }
        }
    }
}

void SupervisedPair::note_error(std::string cause) {
    if (started_ && error_.empty()) {
        error_ = std::move(cause);
    }
    queues_.recall();
}

Result<> SupervisedPair::maintain(Instant now) {
    if (lacks_attachments_ && now >= next_attachment_) {
        next_attachment_ = now + attachment_interval;
        retry_attachments();
    }
    if (!queues_.is_stopped()) {
        watch_sends(now);
        return {};
    }
    return stand_still(now).and_then([&] { return wanted_ && now >= not_before_ ? start() : Result<>{}; });
}

void SupervisedPair::watch_sends(Instant now) {
    const Watermark& progress = queues_.sends.progress();
    const std::uint64_t completed = progress.completed.load();
    if (std::exchange(sends_seen_, completed) != completed || progress.posted.load() == completed) {
        waiting_since_.reset();
    } else if (!waiting_since_) {
        waiting_since_ = now;
    } else if (now - *waiting_since_ >= longest_stall) {
        note_error(fmt::format("no send has completed for {} s", longest_stall / 1s));
    }
}

Result<> SupervisedPair::stand_still(Instant now) {
    if (!started_) {
        return {};
    }
    // The worker stops at the first sign of trouble, and the cause may lie in the other completion queue.
    const HardwareQueue::Leftovers left = hardware_->take_leftovers();
    surroundings_.drops.add(Drop::completion_error, left.failed_sends + left.failed_receives);
    surroundings_.drops.add(Drop::queue_pair_down, left.arrivals);
    // A flush only says that something else went wrong.
    if (const auto fault = queues_.take_fault();
        fault && (error_.empty() || fault->kind < Fault::Kind::send || fault->code != IBV_WC_WR_FLUSH_ERR)) {
        error_ = to_string(*fault);
    }
    if (left.fault) {
        error_ = to_string(*left.fault);
    }
    if (const std::string cause = std::exchange(error_, {}); !cause.empty()) {
        errors_in_a_row_ = now - std::exchange(last_error_, now) < error_memory ? errors_in_a_row_ + 1 : 0;
        not_before_ = errors_in_a_row_ == 0 ? now : now + restart_delay.after(errors_in_a_row_, random_seed());
        ++restarts_;
        if (std::exchange(reported_, cause) != cause || errors_in_a_row_ == 0) {
            surroundings_.warn(fmt::format("queue pair {}: {}; restarting it", qpn_, cause));
        }
    }
    return hardware_->reset().map([&] { discard_buffers(left.failed_sends); });
}

Result<> SupervisedPair::start() {
    if (const Result<> started = hardware_->start(wanted_.value()); !started) {
        hardware_->reset();
        return started;
    }
    started_ = wanted_;
    waiting_since_.reset();
    if (const auto fault = queues_.receives.refill()) {
        note_error(to_string(*fault));
    } else {
        queues_.run();
    }
    return {};
}

void SupervisedPair::discard_buffers(std::size_t counted) {
    const std::size_t sends = queues_.sends.discard();
    surroundings_.drops.add(Drop::queue_pair_down, sends - std::min(sends, counted));
    queues_.receives.discard();
    started_.reset();
}

}  // namespace isthmus::verbs
