// One run of the rping client: it finds the path, connects, iterates and disconnects.
#pragma once

#include "control/connection/connection.hpp"
#include "control/event_loop.hpp"
#include "lib/net/address.hpp"
#include "lib/rping/client.hpp"

namespace isthmus {

class RpingRun final : Connection::Observer {
public:
    struct Settings {
        GidIndex entry;
        IpAddress source;  // the entry's
        IpAddress destination;
        std::uint16_t service_port = 0;
        std::uint64_t count = 0;
        std::uint32_t size = 0;
        Duration patience{};  // for each step
    };

    RpingRun(EventLoop& loop, Connector& connector, const Settings& settings);
    RpingRun(const RpingRun&) = delete;
    RpingRun& operator=(const RpingRun&) = delete;
    ~RpingRun() = default;

    /// Unless it has ended already.
    void stop();

    const Settings& settings() const { return settings_; }
    /// Absent while it runs.
    const std::optional<Result<>>& outcome() const { return outcome_; }
    const rping::Client& client() const { return client_; }
    /// Zero until the path is known.
    std::uint16_t path_mtu() const { return path_mtu_; }
    std::uint64_t retransmissions() const;

private:
    void on_established() override;
    void on_closed(const Result<>& how) override;
    void on_work_done(const WorkResult& result, Bytes payload) override;

    Result<> connect(const PathRecord& path);
    void on_timeout();
    std::string size_hint() const;
    /// Waits for the next step, or ends the run with the error.
    void proceed(const Result<>& step);
    void end(const Result<>& how);

    Connector& connector_;
    Settings settings_;
    rping::Client client_;
    Trigger timer_;
    std::shared_ptr<RpingRun*> awaiting_path_;  // the path's answer cannot be cancelled, so it holds this weakly
    std::unique_ptr<Connection> connection_;
    bool is_established_ = false;
    std::uint16_t path_mtu_ = 0;
    std::uint64_t retransmissions_ = 0;  // once the connection has gone
    std::optional<Result<>> outcome_;
};

}  // namespace isthmus
