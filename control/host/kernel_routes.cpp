#include "control/host/kernel_routes.hpp"

#include <algorithm>

#include "control/host/host_stack.hpp"
#include "control/log.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

// About a millisecond's work, after which neighbours and the management socket have their turn.
constexpr std::size_t messages_per_slice = 256;
constexpr std::size_t swept_per_slice = 1024;

// Linux tells of a device or an address before it takes their routes away. So no listing settles a fresher doubt.
constexpr Duration listing_delay = 100ms;
constexpr Duration retry_delay = 1s;

}  // namespace

Result<std::unique_ptr<KernelRoutes>> KernelRoutes::open(HostStack& stack, Routes& routes, std::uint32_t table) {
    std::unique_ptr<KernelRoutes> opened{new KernelRoutes{stack, routes, table}};
    opened->wait({});
    return opened->connect().map([&] { return std::move(opened); });
}

KernelRoutes::KernelRoutes(HostStack& stack, Routes& routes, std::uint32_t table)
    : stack_(stack), routes_(routes), status_{.table = table}, timer_(stack.services().loop, [this] { advance(); }) {
    stack_.kernel_tables_.insert(this);
}

KernelRoutes::~KernelRoutes() {
    stack_.kernel_tables_.erase(this);
    mirror_.clear();
}

KernelRoutes::Status KernelRoutes::status() const {
    Status status = status_;
    status.learned = mirror_.taken();
    status.skipped = mirror_.skipped();
    status.has_overflowed = mirror_.has_overflowed();
    return status;
}

bool KernelRoutes::add(const KernelRoute::Key& key, const KernelRoute::Way& way) {
    using enum NextHopGroup::Kind;
    constexpr std::array kinds{forward, blackhole, unreachable, prohibit};  // in the order of KernelRoute::Kind
    std::vector<NextHop> hops;
    for (const KernelRoute::Hop& hop : way.hops) {
        const Interface* const interface = hop.is_usable ? stack_.interface_behind(hop.device) : nullptr;
        if (interface != nullptr && interface->vrf == status_.vrf) {
            // To Linux, a route by way of its own address is on the link.
            hops.push_back({interface->id, hop.via && interface->owns(*hop.via) ? std::nullopt : hop.via});
        }
    }
    if (hops.empty() && way.kind == KernelRoute::Kind::forward) {
        return false;
    }
    routes_.add(status_.vrf, key.to, Routes::Type::learned, key.metric, std::move(hops),
                kinds.at(static_cast<std::size_t>(way.kind)));
    return true;
}

void KernelRoutes::remove(const KernelRoute::Key& key) {
    routes_.remove(status_.vrf, key.to, Routes::Type::learned, key.metric);
}

Result<> KernelRoutes::connect() {
    return kernel::RouteFeed::open(status_.table).map([&](kernel::RouteFeed feed) {
        feed_ = std::move(feed);
        readable_ = Trigger::when_readable(stack_.services().loop, feed_->descriptor(), [this] { read(); });
    });
}

void KernelRoutes::read() {
    if (const Result<> done = feed_->read(mirror_, messages_per_slice); !done) {
        start_over(done.error(), listing_delay);
    } else {
        plan();
    }
}

void KernelRoutes::advance() {
    is_waiting_ = false;
    if (feed_ && mirror_.is_sweeping()) {
        mirror_.sweep(swept_per_slice);
        status_.listings += mirror_.is_sweeping() ? 0 : 1;
    } else if (const auto begun =
                   (feed_ ? Result<>{} : connect()).and_then([&] { return feed_->begin_listing(mirror_); });
               !begun) {
        start_over(begun.error(), retry_delay);
        return;
    }
    plan();
}

void KernelRoutes::plan() {
    if (is_waiting_ || mirror_.is_listing()) {
        return;
    }
    if (mirror_.is_sweeping() || mirror_.take_doubt()) {
        wait(mirror_.is_sweeping() ? Duration{} : listing_delay);
    }
    if (!std::exchange(reported_overflow_, mirror_.has_overflowed()) && mirror_.has_overflowed()) {
        log::warning("kernel table {}: has more than {} routes, and the rest are ignored; export fewer to it",
                     status_.table, most_routes);
    }
    // Each time that they double, so that a table full of them does not fill the log.
    if (!is_waiting_ && mirror_.skipped() > 2 * reported_skipped_) {
        reported_skipped_ = mirror_.skipped();
        log::info("kernel table {}: routes that lead through no host interface of the VRF are skipped: {} so far",
                  status_.table, reported_skipped_);
    }
}

void KernelRoutes::wait(Duration delay) {
    is_waiting_ = true;
    timer_.fire_in(delay);
}

// The routes stay in use until the new listing has said which of them are gone.
void KernelRoutes::start_over(const Error& cause, Duration delay) {
    log::info("kernel table {}: {}; reading all of it again", status_.table, cause.message);
    readable_.reset();
    feed_.reset();
    wait(delay);
}

}  // namespace isthmus
