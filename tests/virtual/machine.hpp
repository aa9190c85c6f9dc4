// A whole gateway, with its threads taking turns on the timeline.
#pragma once

#include "control/gateway.hpp"
#include "tests/virtual/hardware.hpp"

namespace isthmus::simulation {

/// Before the first machine. It starts DPDK, for the few libraries that have no stand-in.
void prepare_machines();
/// The name of a file that now holds these bytes. There is one for the process.
std::string as_file(Bytes contents);

class Machine final : public Hardware {
public:
    struct Settings {
        std::string configuration;
        /// Called once the turn has ended, when the machine may be used again.
        std::function<void(std::size_t nic, Buffer frame)> on_send;
        /// After each turn of the control thread, and after each of the workers' in which they could drop a packet.
        std::function<void(Machine&, bool of_workers)> on_turn = [](Machine&, bool) {};
        Duration longest_sleep = 100us;   // of its workers, when a frame arrives
        std::size_t interface_ids = 512;  // that its tables have room for
    };

    explicit Machine(Settings settings);
    Machine(const Machine&) = delete;
    Machine& operator=(const Machine&) = delete;
    /// As by SIGKILL.
    ~Machine();

    /// Calls that change it, or that read its devices, belong in a turn.
    Gateway& gateway() const { return *gateway_; }
    void take_turn(const std::function<void()>& action) override;
    void receive(std::size_t nic, Frame frame);
    /// By the gateway's own means, from a file and on a thread. Returns the errors.
    std::vector<std::string> reload(const std::string& configuration);
    /// Gives their turn to those whose descriptors are readable. False if none is within the time.
    bool serve_readers(std::chrono::milliseconds patience);
    std::uint64_t dropped(Drop reason) const { return gateway_->dataplane().dropped(reason); }

    void stall_control(bool is_stalled) { is_control_stalled = is_stalled; }
    /// No grace period ends meanwhile.
    void stall_workers(bool are_stalled);

private:
    void run_workers();
    void ring_bell();

    Settings settings_;
    bool are_workers_stalled_ = false;
    std::uint64_t events_ = 0;  // that the workers have posted
    Alarm wake_workers_{[this] { run_workers(); }};
    Alarm bell_{[this] { ring_bell(); }};
    std::unique_ptr<EventLoop> loop_;
    std::unique_ptr<Gateway> gateway_;
};

}  // namespace isthmus::simulation
