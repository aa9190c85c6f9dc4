// The server's idle time, which is too long to wait for in a running gateway.
#include <gmock/gmock.h>

#include "control/rping/rping_server.hpp"
#include "dataplane/fabric/fabric_port.hpp"
#include "lib/cm/ip_addressing.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

class IdlePair : public ReliablePair {
    Qpn qpn() const override { return {}; }
    Result<> connect(const AddressVector& /*to*/, const rc::Parameters& /*parameters*/) override { return {}; }
    std::unique_ptr<AddressHandle> create_address_handle() override { throw std::logic_error{"not for rping"}; }
    void follow(ReliablePair& /*earlier*/) override {}
    Statistics statistics() const override { return {}; }
    Result<> post(const Work& /*work*/, Bytes /*payload*/) override { return {}; }
    void add_receives(unsigned /*count*/) override {}
};

/// Stops the loop when it is given up.
class IdleConnection : public Connection {
public:
    explicit IdleConnection(EventLoop& loop) : loop_(loop) {}
    ~IdleConnection() override { loop_.stop(); }

private:
    ReliablePair& pair() override { return pair_; }
    const ReliablePair& pair() const override { return pair_; }
    Status status() const override { return {}; }

    EventLoop& loop_;
    IdlePair pair_;
};

/// A port with one client, whose address is the port's own.
class RpingSessions : public testing::Test, public Connector, public ConnectionRequest {
protected:
    Result<> check_usable() const override { return {}; }
    Result<std::unique_ptr<Listener>> listen(std::uint64_t /*service*/,
                                             std::function<void(ConnectionRequest&)> handler) override {
        on_request = std::move(handler);
        return std::make_unique<Listener>();
    }
    Result<std::unique_ptr<Connection>> connect(std::uint64_t /*service*/, const PathRecord& /*path*/,
                                                const Connection::Terms& /*terms*/,
                                                Connection::Observer& /*observer*/) override {
        return nullptr;
    }
    void find_path(GidIndex /*entry*/, const Gid& /*to*/,
                   std::function<void(const Result<PathRecord>&)> /*answer*/) override {}

    const PathRecord& path() const override { return way; }
    Pkey pkey() const override { return default_pkey; }
    Bytes private_data() const override { return header; }
    Result<std::unique_ptr<Connection>> accept(const Connection::Terms& terms, Connection::Observer& heard) override {
        EXPECT_THAT(terms.pair.regions, testing::IsEmpty());
        observer = &heard;
        return std::make_unique<IdleConnection>(loop);
    }
    void reject(Refusal /*reason*/) override { ADD_FAILURE() << "rejected"; }

    EventLoop loop;
    IpAddress address = IpAddress::from_ipv4(0xc0000201);
    PathRecord way{{.gid = address.gid()}};
    Buffer header = cm::build_ip_header({address, address});
    std::function<void(ConnectionRequest&)> on_request;
    Connection::Observer* observer = nullptr;
};

TEST_F(RpingSessions, AQuietOneEndsAnIdleTimeAfterItsLastSignOfLifeAndFreesItsPlace) {
    constexpr Duration idle_time = 20ms;
    const auto server = RpingServer::listen(
        loop, *this,
        {.address_of = [&](GidIndex /*entry*/) { return address; }, .most_sessions = 1, .idle_time = idle_time});
    Instant last_sign = EventLoop::now();
    on_request(*this);
    Trigger sign_of_life{loop, [&] {
                             last_sign = EventLoop::now();
                             observer->on_work_done({.operation = rc::Operation::send}, {});
                         }};
    sign_of_life.fire_at(last_sign + idle_time / 4);
    Trigger give_up{loop, [&] { loop.stop(); }};
    give_up.fire_in(15s);
    loop.run();
    EXPECT_GE(EventLoop::now() - last_sign, idle_time);
    on_request(*this);
}

}  // namespace
}  // namespace isthmus
