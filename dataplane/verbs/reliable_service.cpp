#include "dataplane/verbs/reliable_service.hpp"

#include <algorithm>

#include "dataplane/clock.hpp"
#include "dataplane/verbs/address.hpp"

namespace isthmus::verbs {
namespace {

using namespace std::chrono_literals;

// A halted queue pair keeps its number from the next connection, while packets and news about it are on their way.
constexpr Duration shortest_halt = 500ms;
// Soft-RoCE never says that it has given back its last receive.
constexpr Duration longest_halt = 3s;

}  // namespace

class ReliableService::Pair final : public ReliablePair {
public:
    Pair(ReliableService& service, std::shared_ptr<PairState> state) : service_(service), state_(std::move(state)) {}
    Pair(const Pair&) = delete;
    Pair& operator=(const Pair&) = delete;
    ~Pair() override {
        service_.errands_.run_sequels();  // or it might still count as being connected, and not be halted at once
        if (Record* const record = service_.record_of(*state_)) {
            service_.end(*record, std::nullopt);
        }
    }

    Qpn qpn() const override { return state_->qpn; }
    Result<> connect(const AddressVector& to, const rc::Parameters& parameters) override {
        return service_.connect(*state_, to, parameters);
    }
    std::unique_ptr<AddressHandle> create_address_handle() override { return std::make_unique<ReliableHandle>(state_); }
    void follow(ReliablePair& earlier) override { service_.follow(*state_, static_cast<Pair&>(earlier).state_); }
    Statistics statistics() const override {
        return {state_->queues->owner(), state_->sent.packets.get(), state_->sent.bytes.get(),
                state_->received.packets.get(), state_->received.bytes.get()};
    }
    Result<> post(const Work& /*work*/, Bytes /*payload*/) override {
        return fail("an adapter's connections carry only IPoIB");
    }
    void add_receives(unsigned /*count*/) override {}

private:
    ReliableService& service_;
    std::shared_ptr<PairState> state_;
};

ReliableService::ReliableService(const FabricPort& port, Surroundings surroundings, const VerbsSettings& settings,
                                 rte_mempool* pool)
    : surroundings_(std::move(surroundings)), most_pairs_(settings.reliable.most_pairs()) {
    for (const std::size_t owner : settings.workers) {
        queues_.push_back(std::make_unique<ReliableQueues>(port, owner, pool, most_pairs_));
    }
}

void ReliableService::open(const Session& session) {
    may_recover_ = has_been_usable_ || is_kernel_cm_loaded();
    usable_ = start(session);
    if (!usable_) {
        close();
        return;
    }
    session_ = &session;
    has_been_usable_ = true;
    std::ranges::for_each(queues_, &ReliableQueues::run);
}

Result<> ReliableService::start(const Session& session) {
    Result<> result = CmChannel::open(*session.adapter, surroundings_, errands_).map([&](auto&& channel) {
        channel_ = std::forward<decltype(channel)>(channel);
    });
    for (const auto& queues : queues_) {
        result = result.and_then([&] { return SharedHardware::create(*session.adapter); })
                     .and_then([&](SharedHardware&& hardware) {
                         queues->sends.open(queues->hardware.emplace(std::move(hardware)), session.keys);
                         return queues->receives.open(*queues->hardware, session.keys);
                     });
    }
    return result;
}

void ReliableService::seize() {
    errands_.finish();
    std::ranges::for_each(queues_, &ReliableQueues::seize);
}

bool ReliableService::close() {
    session_ = nullptr;
    std::ranges::for_each(queues_, &ReliableQueues::recall);
    for (auto& [number, record] : records_) {
        end(record, rc::Failure::adapter);
    }
    if (!errands_.cancel() || !std::ranges::all_of(queues_, &ReliableQueues::is_stopped)) {
        return false;
    }
    for (auto& [number, record] : records_) {
        remains_.push_back(std::move(record));
    }
    for (Record& record : remains_) {
        record.hardware.reset();
        record.state->queues->index.erase(*record.state);
        surroundings_.drops.add(Drop::connection_lost, record.state->queues->sends.discard(*record.state));
    }
    for (const auto& queues : queues_) {
        queues->withdraw_requests();
        queues->hardware.reset();
        queues->receives.discard();
        queues->take_fault();
        std::ranges::copy(queues->news.take_all(), std::back_inserter(news_));
    }
    records_.clear();
    ending_.clear();
    remains_.clear();
    channel_.reset();
    return true;
}

Result<std::unique_ptr<ReliablePair>> ReliableService::create_pair(const ReliablePair::Settings& settings) {
    if (session_ == nullptr) {
        return usable_ ? fail("the adapter is out of service") : failure_of(usable_);
    }
    if (settings.context == ReliablePair::for_control || settings.largest_message > SharedReceives::largest_message) {
        return fail("an adapter's connections carry only IPoIB; use rdma-core's own programs on it");
    }
    if (records_.size() + remains_.size() >= most_pairs_) {
        return fail("the port has {} reliable queue pairs already", most_pairs_);
    }
    ReliableQueues& queues = *queues_[mix(settings.affinity, 0) % queues_.size()];
    const auto pkey_index = surroundings_.pkey_index_of(settings.pkey);
    return pkey_index.and_then([&](std::uint16_t index) { return queues.hardware->create_pair(index); })
        .map([&](Owned<ibv_qp>&& hardware) -> std::unique_ptr<ReliablePair> {
            auto state = std::make_shared<PairState>();
            state->queues = &queues;
            state->pair = hardware.get();
            state->qpn = {hardware->qp_num};
            state->largest_message = settings.largest_message;
            state->arrival.context = settings.context;
            state->posted = state->completed = ++created_ << 40;
            records_.emplace(state->qpn.value, Record{state, std::move(hardware), settings.pkey, *pkey_index});
            return std::make_unique<Pair>(*this, std::move(state));
        });
}

ReliableService::Record* ReliableService::record_of(const PairState& state) {
    const auto found = records_.find(state.qpn.value);
    return found != records_.end() && found->second.state.get() == &state ? &found->second : nullptr;
}

// The peer's errands keep their order, so the pair receives by the time that the REP or the RTU leaves.
Result<> ReliableService::connect(PairState& state, const AddressVector& to, const rc::Parameters& parameters) {
    Record* const record = record_of(state);
    if (record == nullptr || state.has_ended() || record->own) {
        return fail("queue pair {} has failed, or is connected already", state.qpn);
    }
    if (parameters.mtu > surroundings_.port.mtu) {
        return fail("the path's MTU is {}, but the adapter carries only {}", parameters.mtu, surroundings_.port.mtu);
    }
    return surroundings_.gids.locate(to.entry).map([&](const KernelGid& own) {
        const bool is_roce = session_->adapter->link_layer() == LinkLayer::ethernet;
        state.arrival.entry = to.entry;
        state.arrival.source = parameters.remote;
        state.arrival.network = is_roce ? own.key.network_type() : NetworkType::infiniband;
        state.arrival.source_lid = to.lid;
        state.queues->index.insert(state);
        record->own = own;
        record->is_on_errand = true;
        const ibv_ah_attr address = attributes_of(*session_->adapter, own.index, to);
        errands_.submit({to.gid, to.lid}, [this, record, &state, address, parameters](std::size_t /*thread*/) {
            const int number = state.has_ended() ? 0 : connect_pair(state.pair, address, parameters);
            if (auto phase = PairState::Phase::connecting; number == 0) {
                state.phase.compare_exchange_strong(phase, PairState::Phase::ready);
            }
            return [this, record, number, peer = std::bit_cast<Gid>(address.grh.dgid)] {
                record->is_on_errand = false;
                if (number != 0) {
                    surroundings_.warn(fmt::format("cannot connect to {}: {}", peer, addressing_cause(number)));
                    end(*record, rc::Failure::adapter);
                }
            };
        });
    });
}

void ReliableService::follow(PairState& state, const std::shared_ptr<PairState>& earlier) {
    Record* const record = record_of(state);
    if (record == nullptr || earlier->queues != state.queues) {
        return;
    }
    if (earlier->earlier == &state) {
        earlier->is_followed_back = true;
    }
    state.is_followed_back = false;
    state.earlier = earlier.get();
    if (auto replaced = std::exchange(record->followed, earlier)) {
        surroundings_.reclaimer.retire(std::make_unique<std::shared_ptr<PairState>>(std::move(replaced)));
    }
}

void ReliableService::end(Record& record, std::optional<rc::Failure> failure) {
    if (record.state->end() && failure) {
        news_.push_back({record.state->qpn, failure});
    }
    if (record.stage == Stage::in_use) {
        record.stage = Stage::ended;
        ending_.push_back(record.state->qpn.value);
        take_apart(record, clock_now());
    }
}

// ConnectX discards the completions of a queue pair that is destroyed, and with them the receives that it had taken.
// So it is halted first, and the worker polls them.
bool ReliableService::take_apart(Record& record, Instant now) {
    PairState& state = *record.state;
    const SharedReceives& receives = state.queues->receives;
    if (record.stage == Stage::ended && !record.is_on_errand) {
        halt_pair(state.pair);
        record.halted = now;
        record.stage = Stage::halted;
    }
    if (record.stage == Stage::halted &&
        now - record.halted >= (record.has_given_back || !record.own ? shortest_halt : longest_halt)) {
        record.sweeps = receives.sweeps();
        record.stage = Stage::draining;
    }
    if (record.stage != Stage::draining || receives.sweeps() - record.sweeps < 2) {
        return false;
    }
    record.hardware.reset();
    state.queues->index.erase(state);
    record.stage = Stage::destroyed;
    return true;
}

Result<> ReliableService::maintain(Instant now) {
    if (session_ == nullptr) {
        return {};
    }
    for (const auto& queues : queues_) {
        if (queues->is_stopped()) {
            return fail("in the queues of its connections, {}", to_string(queues->take_fault().value_or(Fault{})));
        }
    }
    errands_.run_sequels();
    std::erase_if(ending_, [&](std::uint32_t number) {
        const bool is_destroyed = take_apart(records_.at(number), now);
        if (is_destroyed) {
            remains_.push_back(std::move(records_.extract(number).mapped()));
        }
        return is_destroyed;
    });
    for (Record& record : remains_) {
        if (record.stage == Stage::destroyed && record.state->queues->ask_to_forget(*record.state)) {
            record.stage = Stage::forgetting;
        }
    }
    remains_.remove_if([](const Record& record) { return record.state->is_forgotten.load(); });
    return {};
}

void ReliableService::on_event(const ibv_async_event& event) {
    const auto found = records_.find(event.element.qp->qp_num);
    if (found == records_.end()) {
        return;
    }
    Record& record = found->second;
    if (event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED) {
        // The cause follows, in a completion or in an event of its own.
        record.has_given_back = true;
    } else if (event.event_type == IBV_EVENT_QP_REQ_ERR) {
        end(record, rc::Failure::invalid_request);
    } else if (event.event_type == IBV_EVENT_QP_ACCESS_ERR) {
        end(record, rc::Failure::access_violation);
    } else {
        end(record, rc::Failure::adapter);
    }
}

// A queue pair names both by index, and that slot may be another partition's or another VLAN's by now.
void ReliableService::follow_port() {
    for (auto& [number, record] : records_) {
        const auto is_in_place = [&own = record.own](const KernelGid& now) {
            return now.index == own->index && now.key == own->key;
        };
        if (surroundings_.port.find_pkey_index(record.pkey) != record.pkey_index ||
            (record.own && !surroundings_.gids.locate(record.state->arrival.entry).map(is_in_place).value_or(false))) {
            end(record, rc::Failure::adapter);
        }
    }
}

std::optional<ConnectionNews> ReliableService::take_news() {
    if (news_.empty()) {
        return std::nullopt;
    }
    const ConnectionNews next = news_.front();
    news_.pop_front();
    return next;
}

}  // namespace isthmus::verbs
