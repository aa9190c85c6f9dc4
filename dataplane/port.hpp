// What a worker sees of a port: IP and ARP packets in, and packets for endpoints out.
#pragma once

#include <atomic>
#include <optional>

#include "dataplane/tables/destination_map.hpp"
#include "lib/base/table_memory.hpp"

namespace isthmus {

class Port;
class Worker;

/// Whether workers have used a table entry. They only read its cache line while the mark is set. It orders no other
/// memory: a use that races with take() is at worst noticed with the next packet.
class UseMark {
public:
    void set() const {
        if (!used_.load(std::memory_order_relaxed)) [[unlikely]] {
            used_.store(true, std::memory_order_relaxed);
        }
    }
    bool take() const { return used_.exchange(false, std::memory_order_relaxed); }

private:
    mutable std::atomic<bool> used_{false};
};

/// Somewhere that packets can be sent. Each type of port adds what it needs to address them, within one cache line.
/// Never changed once made.
struct Endpoint : MapEntry, InTableMemory {
    Endpoint(Port& owner, InterfaceId on, std::uint16_t ip_mtu) : interface(on), mtu(ip_mtu), port(owner) {}
    virtual ~Endpoint() = default;

    InterfaceId interface;
    std::uint16_t mtu;
    Port& port;
    UseMark use;
};

struct Outbound {
    rte_mbuf* mbuf = nullptr;
    const Endpoint* endpoint = nullptr;
    EtherType type{};
};

/// The changes come only while the port is active.
enum class PortEvent : std::uint8_t {
    active,
    down,
    address_change,  // of its LID or GID
    manager_change,  // or the same one has forgotten its clients
    pkey_change,
};

class Port {
public:
    explicit Port(std::size_t index) : index_(index) {}
    Port(const Port&) = delete;
    Port& operator=(const Port&) = delete;
    virtual ~Port() = default;

    /// Worker: takes one burst from the queues that it owns, and passes it on to the IP stages.
    virtual void poll(Worker& worker) = 0;
    /// Worker: sends or drops each packet. The endpoints are this port's own.
    virtual void send(Worker& worker, std::span<Outbound> packets) = 0;

    /// Control thread.
    virtual std::optional<PortEvent> poll_event() = 0;

    /// Its place among each worker's output bursts.
    std::size_t index() const { return index_; }

private:
    std::size_t index_;
};

}  // namespace isthmus
