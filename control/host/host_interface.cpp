#include "control/host/host_interface.hpp"

#include <algorithm>

#include "control/host/host_stack.hpp"
#include "control/log.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

// Of one turn, after which neighbours and the management socket have theirs.
constexpr std::size_t packets_per_turn = 32;
constexpr std::size_t bytes_per_turn = 65536;

constexpr Duration congestion_pause = 1ms;
constexpr Duration repair_delay = 100ms;
constexpr Duration creation_interval = 1s;

}  // namespace

Result<std::unique_ptr<HostInterface>> HostInterface::open(HostStack& stack, std::string name) {
    std::unique_ptr<HostInterface> opened{new HostInterface{stack, std::move(name)}};
    return stack.open().and_then([&] { return opened->create(); }).map([&] { return std::move(opened); });
}

HostInterface::HostInterface(HostStack& stack, std::string name)
    : stack_(stack),
      name_(std::move(name)),
      resume_timer_(stack.services().loop, [this] { listen(); }),
      repair_timer_(stack.services().loop, [this] { repair(); }) {}

HostInterface::~HostInterface() {
    if (wanted_) {
        stack_.detach(*this);
    }
}

void HostInterface::follow(const Interface& interface) {
    const std::uint16_t mtu = interface.link->mtu();
    const auto before =
        std::exchange(wanted_, State{interface.id, interface.vrf, interface.addresses,
                                     mtu == 0 && wanted_ ? wanted_->mtu : mtu, interface.link->is_up()});
    if (before == wanted_) {
        return;
    }
    if (!before || before->interface != interface.id || before->vrf != interface.vrf) {
        stack_.attach(*this, tun_ ? std::optional{tun_->index()} : std::nullopt);
    }
    if (!before) {
        start();
    } else if (tun_) {
        apply();  // first too, as the kernel drops all IPv4 routes with the last such address
        for (const Prefix& address : before->addresses) {
            if (std::ranges::count(interface.addresses, address) == 0) {
                stack_.netlink().remove_address(tun_->index(), address);
            }
        }
        apply();
    }
}

void HostInterface::on_device_change(const std::optional<Prefix>& gained) {
    // The kernel forgets that it is to make none when the MTU has been too small for IPv6.
    if (gained && gained->address.is_link_local() && std::ranges::count(wanted_->addresses, *gained) == 0) {
        stack_.netlink().remove_address(tun_->index(), *gained);
    }
    repair_timer_.fire_in(repair_delay);
}

Result<> HostInterface::create() {
    return kernel::Tun::create(name_).and_then([&](kernel::Tun tun) {
        return stack_.netlink()
            .forgo_link_local(tun.index())
            .and_then([&] { return stack_.netlink().promote_secondaries(tun.index()); })
            .map([&] { tun_ = std::move(tun); });
    });
}

// It is set up only here, so that an operator can take it down.
void HostInterface::start() {
    apply();
    if (const Result<> up = stack_.netlink().set_up(tun_->index()); !up) {
        complain("cannot set it up: " + up.error().message);
    }
    listen();
}

void HostInterface::repair() {
    if (tun_) {
        apply();
    } else if (const Result<> created = create(); !created) {
        complain(created.error().message);
        repair_timer_.fire_in(creation_interval);
    } else {
        log::info("host interface {}: has been created again", name_);
        stack_.attach(*this, tun_->index());
        start();
    }
}

// A link that is down takes only the carrier away, as with a NIC, so that sockets and the operator's routes stay.
void HostInterface::apply() {
    std::string problem;
    tun_->set_carrier(wanted_->is_up);
    const std::uint16_t mtu = wanted_->mtu;
    if (const Result<> set = mtu == 0 ? Result<>{} : stack_.netlink().set_mtu(tun_->index(), mtu); !set) {
        problem = fmt::format("cannot set the MTU to {}: {}", mtu, set.error().message);
    }
    for (const Prefix& own : wanted_->addresses) {
        const bool is_ipv4 = own.address.is_ipv4();
        if (!is_ipv4 && mtu != 0 && mtu < ipv6_minimum_mtu) {
            continue;
        }
        if (const Result<> added = stack_.netlink().add_address(tun_->index(), own); !added && problem.empty()) {
            problem = fmt::format("cannot add {}: {}{}", own, added.error().message,
                                  is_ipv4 ? "" : "; check that net.ipv6.conf.default.disable_ipv6 is 0");
        }
    }
    complain(problem);
}

void HostInterface::listen() {
    if (tun_) {
        readable_ = Trigger::when_readable(stack_.services().loop, tun_->descriptor(), [this] { read(); });
    }
}

void HostInterface::read() {
    if (stack_.is_congested()) {
        resume_timer_.fire_in(congestion_pause);  // meanwhile the device's own queue holds or drops them
        readable_.reset();
        return;
    }
    for (std::size_t count = 0, bytes = 0; count < packets_per_turn && bytes < bytes_per_turn; ++count) {
        const Result<Bytes> packet = tun_->read(stack_.packet_space());
        if (!packet) {
            complain(packet.error().message);
            readable_.reset();
            tun_.reset();
            stack_.attach(*this, std::nullopt);
            repair_timer_.fire_in(creation_interval);
            return;
        }
        if (packet->empty()) {
            return;
        }
        bytes += packet->size();
        stack_.send(interface(), *packet);
    }
}

void HostInterface::complain(const std::string& problem) {
    if (std::exchange(problem_, problem) != problem && !problem.empty()) {
        log::warning("host interface {}: {}", name_, problem);
    }
}

}  // namespace isthmus
