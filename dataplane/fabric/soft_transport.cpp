// The control thread's side of the software transport.
#include "dataplane/fabric/soft_transport.hpp"

#include "dataplane/ethernet/device.hpp"
#include "dataplane/reliable/reliable_service.hpp"
#include "dataplane/worker/channel.hpp"
#include "lib/base/format.hpp"

namespace isthmus {
namespace {

using Receiver = TransportState::Receiver;

constexpr Qpn first_free_qpn{0x100};

}  // namespace

class SoftTransport::SoftQueuePair final : public QueuePair {
public:
    SoftQueuePair(SoftTransport& transport, Qpn qpn) : transport_(transport), qpn_(qpn) {}
    SoftQueuePair(const SoftQueuePair&) = delete;
    SoftQueuePair& operator=(const SoftQueuePair&) = delete;

    ~SoftQueuePair() override {
        for (const Gid& group : groups_) {
            transport_.attachments_.detach_all(group, qpn_);
        }
        transport_.change([&](TransportState& state) {
            std::erase_if(state.receivers, [&](const Receiver& receiver) { return receiver.qpn == qpn_; });
        });
    }

    Qpn qpn() const override { return qpn_; }

    Result<> configure(const Attributes& attributes) override {
        std::bitset<GidTable::capacity> accepts;
        for (const GidIndex index : attributes.entries) {
            if (transport_.gids().find(index) == nullptr) {
                return fail("GID entry {} has been removed", index.slot());
            }
            accepts.set(index.slot());
        }
        transport_.change([&](TransportState& state) {
            Receiver& receiver = *state.receiver(qpn_);
            receiver = {qpn_, attributes.pkey, attributes.qkey, attributes.mtu, receiver.context, accepts};
        });
        return {};
    }

    void reset() override {
        transport_.change([&](TransportState& state) { state.receiver(qpn_)->accepts.reset(); });
    }

    Result<std::unique_ptr<AddressHandle>> create_address_handle(const AddressVector& to, Qpn qpn) override {
        return transport_.create_address_handle(qpn_, to, qpn);
    }

    // As in verbs, it need not be configured yet: joins are answered in any order.
    Result<> attach(const AddressVector& group) override {
        const GidEntry* const entry = transport_.gids().find(group.entry);
        if (entry == nullptr) {
            return fail("GID entry {} has been removed", group.entry.slot());
        }
        transport_.attachments_.attach({transport_.group_key(entry->key, group), qpn_, group.entry});
        groups_.insert(group.gid);
        return {};
    }

    void detach(const AddressVector& group) override {
        transport_.attachments_.detach(group.gid, qpn_, group.entry);
        if (std::ranges::count(transport_.attachments_.members_of(group.gid), qpn_, &GroupAttachments::Member::qpn) ==
            0) {
            groups_.erase(group.gid);
        }
    }

private:
    SoftTransport& transport_;
    const Qpn qpn_;
    std::set<Gid> groups_;
};

SoftTransport::SoftTransport(const Device& device, Reclaimer& reclaimer, Channel& channel,
                             const ReliableSettings& reliable)
    : reclaimer_(reclaimer),
      channel_(channel),
      attachments_(reclaimer),
      sequences_(device.settings().worker_count),
      reliable_(std::make_unique<ReliableService>(
          ReliableService::Surroundings{*this, reclaimer, channel, device.pool().get(), device.settings().workers,
                                        sequences_.size()},
          reliable)) {
    Receiver general_services{general_services_qpn, default_pkey, general_services_qkey, sizeof(Mad),
                              Completion::management};
    state_.publish({.receivers = {general_services}}, reclaimer_);
}

SoftTransport::~SoftTransport() = default;

bool SoftTransport::is_free(Qpn qpn) const {
    return is_ordinary(qpn) && state_.get()->receiver(qpn) == nullptr;
}

Result<std::unique_ptr<QueuePair>> SoftTransport::create_queue_pair(std::uint32_t context, std::optional<Qpn> qpn) {
    const TransportState& current = *state_.get();
    if (qpn && !is_free(*qpn)) {
        return fail("QPN {} is reserved or in use", *qpn);
    }
    Qpn chosen = qpn.value_or(first_free_qpn);
    for (const Receiver& receiver : current.receivers) {
        chosen.value += receiver.qpn == chosen ? 1 : 0;
    }
    change([&](TransportState& state) {
        state.receivers.insert(std::ranges::lower_bound(state.receivers, chosen, {}, &Receiver::qpn),
                               {.qpn = chosen, .context = context});
    });
    return std::make_unique<SoftQueuePair>(*this, chosen);
}

Result<std::unique_ptr<ReliablePair>> SoftTransport::create_reliable_pair(const ReliablePair::Settings& settings) {
    return reliable_->create_pair(settings);
}

std::optional<ConnectionNews> SoftTransport::poll_connection_news() {
    reliable_->sweep();
    return std::nullopt;  // the workers bring it all
}

Result<SoftTransport::Route> SoftTransport::route_to(AddressVector to, Pkey pkey, Qpn qpn) const {
    const GidEntry* const entry = gids().find(to.entry);
    const auto own_key = state_.get()->own_key(pkey);
    if (entry == nullptr || !entry->reaches(to.gid) || !own_key) {
        return fail("{} cannot be reached in partition {} through GID entry {}", to.gid, pkey, to.entry.slot());
    }
    if (link_layer() == LinkLayer::ethernet && entry->key.version == RoceVersion::v2) {
        constexpr std::uint8_t ecn_capable = 2;
        to.traffic_class = (to.traffic_class & 0xfc) | ecn_capable;
    }
    return Route{frame(entry->key, to, {.destination = qpn, .pkey = *own_key}), *own_key};
}

Result<> SoftTransport::send_mad(const AddressVector& to, const Mad& mad, Pkey pkey) {
    const auto own_key = state_.get()->own_key(pkey);
    if (!own_key && pkey.partition() != default_pkey.partition()) {
        return fail("the port has no interface in partition {}", pkey);
    }
    return check_carried(link_layer(), mad.management_class)
        .and_then([&] { return create_address_handle(general_services_qpn, to, general_services_qpn, own_key); })
        .map([&](std::unique_ptr<AddressHandle> handle) {
            channel_.post_send(*this, std::move(handle), bytes_of(mad));
        });
}

Result<GidIndex> SoftTransport::add_gid(const GidEntry& entry) {
    GidTable table = gids();
    const auto index = table.add(entry);
    if (!index) {
        return fail("{}", describe(index.error()));
    }
    change([&](TransportState& state) {
        state.gids = std::move(table);
        state.receiver(general_services_qpn)->accepts.set(index->slot());
    });
    return *index;
}

void SoftTransport::remove_gid(GidIndex index) {
    attachments_.detach_all(index);
    change([&](TransportState& state) {
        if (!state.gids.remove(index)) {
            return;
        }
        for (Receiver& receiver : state.receivers) {
            receiver.accepts.reset(index.slot());
        }
    });
}

void SoftTransport::readdress(GidIndex index, const GidKey& key, Pkey management_key) {
    change([&](TransportState& state) {
        state.gids.readdress(index, key);
        state.receiver(general_services_qpn)->pkey = management_key;
    });
}

void SoftTransport::change(const std::function<void(TransportState&)>& edit) {
    TransportState next = *state_.get();
    edit(next);
    ++next.version;
    state_.publish(std::move(next), reclaimer_);
}

Result<GidEntry> SoftTransport::entry_for(Qpn qpn, GidIndex index) const {
    const GidEntry* const entry = gids().find(index);
    if (entry == nullptr || !state_.get()->receiver(qpn)->accepts[index.slot()]) {
        return fail("queue pair {} does not accept GID entry {}", qpn, index.slot());
    }
    return *entry;
}

Result<std::unique_ptr<AddressHandle>> SoftTransport::create_address_handle(Qpn from, const AddressVector& to, Qpn qpn,
                                                                            std::optional<Pkey> pkey) const {
    const auto entry = entry_for(from, to.entry);
    if (!entry) {
        return failure_of(entry);
    }
    if (!to.gid.is_multicast() && !entry->reaches(to.gid)) {
        return fail("{} cannot be reached from {}", to.gid, entry->key.gid);
    }
    const Receiver& sender = *state_.get()->receiver(from);
    return std::make_unique<SoftAddressHandle>(
        to.entry, frame(entry->key, to, {from, qpn, pkey.value_or(sender.pkey), sender.qkey}));
}

}  // namespace isthmus
