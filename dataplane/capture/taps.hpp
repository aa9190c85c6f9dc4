// The captures that are running, as the workers see them. While there is none a worker has no Taps, and each place
// that would call them costs one test for a burst.
#pragma once

#include "dataplane/capture/notes.hpp"
#include "dataplane/capture/rings.hpp"
#include "dataplane/port.hpp"
#include "dataplane/worker/messages.hpp"
#include "lib/base/drop.hpp"

namespace isthmus {
class Dataplane;
}

namespace isthmus::capture {

struct Tap {
    enum class Scope : std::uint8_t {
        device,     // its frames; the place is DPDK's number
        interface,  // its packets; the place is the InterfaceId
        adapter,    // the packets of the interfaces on a port that shows no frames; the place is the port's number
        gateway,    // each drop, once
    };
    struct Point {
        Scope scope{};
        std::size_t place = 0;
        DataLink link_type = DataLink::cooked;

        bool operator==(const Point&) const = default;
    };

    Point point;
    std::optional<Direction> direction;  // both if absent
    bool wants_traffic = true;
    bool wants_drops = false;
    std::uint32_t snap = longest_snap;
    Filter filter;
    std::shared_ptr<Rings> rings;
};

/// What the numbers of places stand for.
struct Places {
    struct Interface {
        std::string name;
        std::optional<std::size_t> port;

        bool operator==(const Interface&) const = default;
    };

    std::vector<std::string> devices;   // the names of their ports
    std::vector<Interface> interfaces;  // by InterfaceId

    bool operator==(const Places&) const = default;
};

/// Never changed once published. Each call names the caller's ring: a worker's index, or their count.
class Taps {
public:
    /// `notes` are needed if any tap wants drops.
    Taps(std::vector<Tap> taps, Places places, std::optional<Notes> notes);

    [[gnu::cold]] void on_frames(std::size_t ring, std::uint16_t device, Direction direction,
                                 std::span<rte_mbuf* const> frames) const;
    [[gnu::cold]] void on_arriving(std::size_t ring, std::span<const Packet> packets) const;
    [[gnu::cold]] void on_leaving(std::size_t ring, std::span<const Outbound> packets) const;
    [[gnu::cold]] void on_drop(std::size_t ring, const rte_mbuf* mbuf, Drop reason) const;

    /// These three record nothing, but prepare for a drop. The first is for the control thread's own packets.
    [[gnu::cold]] void note_own(std::span<const Command> commands) const;
    /// For an IPoIB message of `size` bytes that an adapter has put into an empty mbuf.
    [[gnu::cold]] void note_refused(rte_mbuf* mbuf, std::size_t size, InterfaceId interface) const;
    [[gnu::cold]] void set_frame_aside(rte_mbuf* mbuf) const;

private:
    struct Recorder;

    bool is_at(const Tap& tap, const Sighting& sighting) const;
    void pass(Recorder& recorder, rte_mbuf* mbuf, const Sighting& sighting) const;

    std::vector<Tap> taps_;
    Places places_;
    std::optional<Notes> notes_;
};

/// Gives the workers their Taps, and takes them back when it goes. For the control thread.
class Switchboard {
public:
    explicit Switchboard(Dataplane& dataplane) : dataplane_(dataplane) {}
    Switchboard(const Switchboard&) = delete;
    Switchboard& operator=(const Switchboard&) = delete;
    ~Switchboard() { replace(nullptr); }

    /// Nothing changes if it fails, which only taps that want drops can make it do, and only the first time.
    Result<> publish(std::vector<Tap> taps, Places places);

private:
    void replace(std::unique_ptr<const Taps> next);

    Dataplane& dataplane_;
    std::unique_ptr<const Taps> current_;
};

/// Counts what the control thread drops of the packets that workers gave it.
void drop_in_control(Dataplane& dataplane, const rte_mbuf* mbuf, Drop reason);

}  // namespace isthmus::capture
