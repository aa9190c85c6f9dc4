// A TUN device through which the machine's own stack uses an interface's addresses.
#pragma once

#include "control/ip/interface.hpp"
#include "dataplane/kernel/tun.hpp"

namespace isthmus {

class HostStack;

class HostInterface {
public:
    /// The device stays down and bare until the first follow().
    static Result<std::unique_ptr<HostInterface>> open(HostStack& stack, std::string name);
    HostInterface(const HostInterface&) = delete;
    HostInterface& operator=(const HostInterface&) = delete;
    /// The learned routes through it go at once.
    ~HostInterface();

    /// After any change of the interface's addresses, MTU or state. It may be another interface than before.
    void follow(const Interface& interface);
    /// The device has changed, perhaps at someone else's hands.
    void on_device_change(const std::optional<Prefix>& gained);
    /// Gives an IP packet to the machine. False if the device is down or gone.
    bool write(Bytes packet) const { return tun_ && tun_->write(packet); }

    const std::string& name() const { return name_; }
    /// What it follows. Only after the first follow().
    InterfaceId interface() const { return wanted_->interface; }

private:
    struct State {
        InterfaceId interface{};
        std::size_t vrf = 0;
        std::vector<Prefix> addresses;
        std::uint16_t mtu = 0;  // zero: not known yet
        bool is_up = false;

        bool operator==(const State&) const = default;
    };

    HostInterface(HostStack& stack, std::string name);
    Result<> create();
    void start();
    void repair();
    void apply();
    void listen();
    void read();
    void complain(const std::string& problem);

    HostStack& stack_;
    std::string name_;
    std::optional<State> wanted_;
    std::optional<kernel::Tun> tun_;  // absent while it is deleted
    std::unique_ptr<Trigger> readable_;
    Trigger resume_timer_;
    Trigger repair_timer_;
    std::string problem_;  // the last that was logged
};

}  // namespace isthmus
