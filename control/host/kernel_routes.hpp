// The routes of one of Linux's tables, as learned routes of one VRF.
#pragma once

#include "control/ip/routes.hpp"
#include "dataplane/kernel/route_feed.hpp"

namespace isthmus {

class HostStack;

class KernelRoutes final : TableMirror::Sink {
public:
    /// Of the kernel's table, skipped ones included.
    static constexpr std::size_t most_routes = 2'000'000;

    struct Status {
        std::uint32_t table = 0;
        std::size_t vrf = 0;  // its place in Tables::vrfs
        std::size_t learned = 0;
        std::size_t skipped = 0;  // they lead through no host interface of the VRF
        bool has_overflowed = false;
        std::uint64_t listings = 0;  // how often the whole table has been read
    };

    /// Nothing is learned before the event loop's next turn, by when it needs its VRF.
    static Result<std::unique_ptr<KernelRoutes>> open(HostStack& stack, Routes& routes, std::uint32_t table);
    KernelRoutes(const KernelRoutes&) = delete;
    KernelRoutes& operator=(const KernelRoutes&) = delete;
    /// Takes its routes away.
    ~KernelRoutes();

    /// It is the same for life.
    void set_vrf(std::size_t vrf) { status_.vrf = vrf; }
    /// The device has become, or has ceased to be, some interface's. The HostStack calls this.
    void on_host_interface_change(unsigned device) { mirror_.reconsider(device); }
    Status status() const;

private:
    KernelRoutes(HostStack& stack, Routes& routes, std::uint32_t table);

    bool add(const KernelRoute::Key& key, const KernelRoute::Way& way) override;
    void remove(const KernelRoute::Key& key) override;

    Result<> connect();
    void read();
    void advance();
    void plan();
    void wait(Duration delay);
    void start_over(const Error& cause, Duration delay);

    HostStack& stack_;
    Routes& routes_;
    Status status_;  // without what the mirror knows
    TableMirror mirror_{*this, most_routes};
    std::optional<kernel::RouteFeed> feed_;
    std::unique_ptr<Trigger> readable_;
    Trigger timer_;
    bool is_waiting_ = false;  // for the timer
    std::size_t reported_skipped_ = 0;
    bool reported_overflow_ = false;
};

}  // namespace isthmus
