// The control thread's side: makes connections, and frees them once the workers have let go.
#include "dataplane/fabric/soft_transport.hpp"
#include "dataplane/reliable/reliable_service.hpp"
#include "dataplane/worker/channel.hpp"
#include "lib/base/format.hpp"
#include "lib/roce/mtu.hpp"

namespace isthmus {

class ReliableService::Pair final : public ReliablePair {
public:
    Pair(ReliableService& service, Qpn qpn, Settings settings) : service_(service), settings_(std::move(settings)) {
        connection_->qpn = qpn;
        connection_->owner = service.owners_[settings_.affinity % service.owners_.size()];
        connection_->context = settings_.context;
        ++service_.pair_count_;
    }
    Pair(const Pair&) = delete;
    Pair& operator=(const Pair&) = delete;

    ~Pair() override {
        connection_->is_closed.store(true, std::memory_order_relaxed);
        service_.slot_of(qpn()).store(nullptr, std::memory_order_release);
        service_.is_taken_[qpn().value & (service_.table_.size() - 1)] = false;
        --service_.pair_count_;
        set_predecessor(nullptr);
        service_.retire(connection_);
        service_.ended_.push_back(std::move(connection_));
    }

    Qpn qpn() const override { return connection_->qpn; }

    Result<> connect(const AddressVector& to, const rc::Parameters& parameters) override {
        const unsigned mtu = parameters.mtu;
        if (connection_->headers || !std::has_single_bit(mtu) || mtu < smallest_ib_mtu || mtu > largest_ib_mtu) {
            return fail("queue pair {} cannot be connected with a path MTU of {}, or twice", qpn(), mtu);
        }
        const auto route = service_.surroundings_.port.route_to(to, settings_.pkey, parameters.remote);
        if (!route) {
            return failure_of(route);
        }
        SoftConnection& connection = *connection_;
        connection.pkey = route->pkey;
        connection.headers = route->headers;
        connection.entry = to.entry;
        connection.peer_gid = to.gid;
        connection.peer_lid = connection.headers->network_type() == NetworkType::infiniband ? to.lid : Lid{};
        connection.peer_qpn = parameters.remote;
        connection.buffers_for_a_message = rc::packets_for(settings_.largest_message, std::max(mtu, 2048U));
        connection.requester = rc::Requester{parameters};
        connection.responder = rc::Responder{parameters, settings_.largest_message, std::move(settings_.regions)};
        may_read_ = parameters.initiator_depth != 0;
        service_.is_in_use_.store(true, std::memory_order_relaxed);
        service_.slot_of(qpn()).store(&connection, std::memory_order_release);
        return {};
    }

    std::unique_ptr<AddressHandle> create_address_handle() override {
        return std::make_unique<ConnectionHandle>(connection_);
    }

    void follow(ReliablePair& earlier) override {
        auto& other = dynamic_cast<Pair&>(earlier);
        if (other.predecessor_ == connection_) {
            other.set_predecessor(nullptr);  // or each would wait for the other
        }
        set_predecessor(other.connection_);
    }

    Statistics statistics() const override {
        const SoftConnection& connection = *connection_;
        return {connection.owner,
                connection.sent.packets.get(),
                connection.sent.bytes.get(),
                connection.received.packets.get(),
                connection.received.bytes.get(),
                connection.retransmissions.get(),
                connection.notifications_sent.get(),
                connection.notifications_received.get(),
                connection.rate_limit.load(std::memory_order_relaxed)};
    }

    Result<> post(const Work& work, Bytes payload) override {
        if (!connection_->is_for_control() || !connection_->headers) {
            return fail("queue pair {} is not connected for the control thread", qpn());
        }
        if (work.operation == rc::Operation::read && !may_read_) {
            return fail("the peer accepts no RDMA Read");
        }
        Buffer bytes(sizeof work);
        store(bytes.data(), work);
        append(bytes, payload);
        service_.surroundings_.channel.post_send(service_.surroundings_.port, create_address_handle(), bytes);
        return {};
    }

    void add_receives(unsigned count) override {
        connection_->receives_posted.fetch_add(count, std::memory_order_relaxed);
    }

private:
    void set_predecessor(std::shared_ptr<SoftConnection> earlier) {
        connection_->predecessor.store(earlier.get(), std::memory_order_release);
        service_.retire(std::exchange(predecessor_, std::move(earlier)));
    }

    ReliableService& service_;
    Settings settings_;
    std::shared_ptr<SoftConnection> connection_ = std::make_shared<SoftConnection>();
    std::shared_ptr<SoftConnection> predecessor_;
    bool may_read_ = false;
};

Result<std::unique_ptr<ReliablePair>> ReliableService::create_pair(const ReliablePair::Settings& settings) {
    if (pair_count_ == most_pairs_) {
        return fail("the port has all its {} queue pairs in use", most_pairs_);
    }
    for (;;) {
        const Qpn qpn{next_qpn_++ & multicast_qpn.value};
        auto is_taken = is_taken_[qpn.value & (table_.size() - 1)];
        if (!is_taken && surroundings_.port.is_free(qpn)) {
            is_taken = true;
            return std::make_unique<Pair>(*this, qpn, settings);
        }
    }
}

void ReliableService::retire(std::shared_ptr<SoftConnection> connection) const {
    if (connection) {
        surroundings_.reclaimer.retire(std::make_unique<std::shared_ptr<SoftConnection>>(std::move(connection)));
    }
}

void ReliableService::sweep() {
    std::erase_if(ended_, [](const std::shared_ptr<SoftConnection>& connection) {
        return connection.use_count() == 1 && !connection->is_watched.load(std::memory_order_acquire);
    });
}

}  // namespace isthmus
