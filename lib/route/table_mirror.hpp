// A copy of one of Linux's routing tables, kept from its notices and listings.
//
// A notice is applied only where its meaning is certain. What Linux does with several routes of one prefix and metric
// differs by IP version and by kind of next hop, so there the mirror asks for a new listing instead of guessing.
#pragma once

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "lib/net/address.hpp"

namespace isthmus {

struct KernelRoute {
    enum class Kind : std::uint8_t { forward, blackhole, unreachable, prohibit };

    struct Key {
        Prefix to;
        std::uint32_t metric = 0;

        bool operator==(const Key&) const = default;
        bool operator<(const Key& other) const {
            return std::tuple{to_number(to.address.bytes), to.length, metric} <
                   std::tuple{to_number(other.to.address.bytes), other.to.length, other.metric};
        }
    };
    struct Hop {
        unsigned device = 0;  // the kernel's index
        std::optional<IpAddress> via;
        bool is_usable = true;  // neither dead, nor in need of an encapsulation

        auto operator<=>(const Hop&) const = default;
    };
    struct Way {
        Kind kind = Kind::forward;
        std::vector<Hop> hops;  // sorted

        bool operator==(const Way&) const = default;
    };

    Key key;
    Way way;
};

class TableMirror {
public:
    /// Where the routes go. One that replaces another is added before the older is removed.
    class Sink {
    public:
        /// False if the route is of no use, so that it need not be removed.
        virtual bool add(const KernelRoute::Key& key, const KernelRoute::Way& way) = 0;
        virtual void remove(const KernelRoute::Key& key) = 0;

    protected:
        ~Sink() = default;
    };
    /// How a new route stands to others of its prefix and metric.
    enum class Arrival : std::uint8_t { alone, replacing, beside };

    TableMirror(Sink& sink, std::size_t capacity) : sink_(sink), capacity_(capacity) {}

    void on_added(const KernelRoute& route, Arrival arrival);
    void on_removed(const KernelRoute& route);
    /// The table may have changed without a notice.
    void doubt() { is_in_doubt_ = true; }
    /// Whether it needs a new listing. Each doubt is told once.
    bool take_doubt() { return std::exchange(is_in_doubt_, false); }
    /// Offers the routes through this device to the sink again.
    void reconsider(unsigned device);
    void clear();

    /// Notices go on during a listing. A listing that is not ended is given up by the next.
    void begin_listing();
    void on_listed(const KernelRoute& route);
    void end_listing();
    /// Looks at `count` routes, and removes those that the listing lacked.
    void sweep(std::size_t count);

    bool is_listing() const { return is_listing_; }
    bool is_sweeping() const { return sweep_from_.has_value(); }
    /// Whether a route has been left out for lack of room since the last listing began.
    bool has_overflowed() const { return has_overflowed_; }
    /// Whether any route has ever led through it.
    bool knows_device(unsigned device) const { return devices_.contains(device); }
    std::size_t taken() const { return taken_; }
    std::size_t skipped() const { return entries_.size() - taken_; }

private:
    struct Entry {
        KernelRoute::Way way;       // of the first route with its key, which is the one that Linux uses
        std::uint32_t listing = 0;  // the last in whose time it was heard of
        bool has_siblings = false;
        bool is_taken = false;
        bool was_missed = false;
    };
    using Entries = std::map<KernelRoute::Key, Entry>;

    /// `place` is the lower bound of the route's key. Returns whether that changed anything.
    bool set(Entries::iterator place, const KernelRoute& route);
    bool is_at(Entries::iterator place, const KernelRoute& route) const;
    void offer(Entries::iterator place);
    Entries::iterator erase(Entries::iterator place);

    Sink& sink_;
    std::size_t capacity_;
    Entries entries_;
    std::size_t taken_ = 0;
    std::set<unsigned> devices_;
    bool is_in_doubt_ = false;
    bool has_overflowed_ = false;

    std::uint32_t listing_ = 0;
    bool is_listing_ = false;
    std::set<KernelRoute::Key> noticed_;  // during the listing, which may be older or newer than those notices
    // A removal shifts Linux's place in a listing of IPv6 routes, which then passes over others.
    bool may_have_gaps_ = false;
    bool last_had_gaps_ = false;
    bool listing_differed_ = false;
    std::optional<KernelRoute::Key> sweep_from_;
};

}  // namespace isthmus
