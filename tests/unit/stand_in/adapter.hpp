// An RDMA adapter in memory. A program that links it gets it from libibverbs and libibumad in place of any real one.
// It is as strict as ConnectX, and completes nothing until it is told to.
#pragma once

#include <infiniband/umad.h>
#include <infiniband/verbs.h>

#include <deque>
#include <mutex>

#include "dataplane/kernel/netlink.hpp"
#include "lib/ib/management.hpp"
#include "lib/net/ip_packet.hpp"
#include "lib/roce/header_area.hpp"

namespace isthmus::stand_in {

inline constexpr const char* device_name = "stand_in0";

struct Datagram {
    std::uint32_t source = 0;
    std::uint32_t destination = 0;
    std::uint32_t qkey = 0;
    ibv_ah_attr address{};
    unsigned flags = 0;
    std::vector<ibv_sge> segments;
    Buffer payload;
};

struct AddressHandle : ibv_ah {
    ibv_ah_attr attributes{};
};

// The queues reserve their room at the start, so that a worker's calls allocate nothing.
struct CompletionQueue : ibv_cq {
    std::vector<ibv_wc> entries;
};

struct SharedQueue : ibv_srq {
    struct Receive {
        std::uint64_t id = 0;
        std::array<ibv_sge, 30> segments{};
    };

    ibv_srq_attr capacity{};
    std::vector<Receive> receives;
};

struct ManagementDatagram {
    ib_mad_addr address{};
    Mad mad;
};

struct Pair : ibv_qp {
    struct Send {
        ibv_send_wr request{};
        std::array<ibv_sge, 30> segments{};
        std::array<std::uint8_t, 512> inlined{};
    };
    struct Receive {
        std::uint64_t id = 0;
        ibv_sge segment{};
    };

    ibv_qp_cap capacity{};
    std::uint16_t pkey_index = 0;
    std::uint32_t qkey = 0;
    std::vector<Send> sends;  // each keeps its place until its completion, or a later one, has been polled
    std::size_t executed = 0;
    std::vector<Receive> receives;
    std::vector<std::pair<Gid, std::uint16_t>> groups;
    ibv_qp_attr connection{};
    std::optional<SharedQueue::Receive> begun;
};

/// One at a time. The methods may be called while workers run.
class Adapter {
public:
    explicit Adapter(LinkLayer link_layer);
    Adapter(const Adapter&) = delete;
    Adapter& operator=(const Adapter&) = delete;
    ~Adapter();

    static Adapter& current();

    /// RoCE: gives an address to the interface of that VLAN, and so makes a RoCEv1 and a RoCEv2 entry.
    void add_address(const Prefix& address, std::uint16_t vlan = 0);

    /// Executes the oldest sends of each queue pair. Only now is a payload read, unless it was inlined.
    std::vector<Datagram> transmit(std::size_t most = SIZE_MAX);
    /// Writes the end of the header area and the payload into the oldest receive. Returns where the payload went, or
    /// null if it was lost.
    const std::uint8_t* deliver(Pair& pair, Bytes header, Bytes payload, ibv_wc completion);
    /// A reliable pair takes the oldest shared receive, as for a first packet.
    void begin_message(Pair& pair);
    /// Scatters a message over that, or over the oldest. Returns where it begins.
    const std::uint8_t* deliver_message(Pair& pair, Bytes payload);
    /// The oldest request completes with `status`, and the rest are flushed.
    void fail_send(Pair& pair, ibv_wc_status status);
    void fail_receive(Pair& pair, ibv_wc_status status);
    /// An event about a queue pair also puts that into the error state.
    void raise(ibv_event_type type, Pair* pair = nullptr);

    // What it is.
    ibv_port_attr port{};
    Gid gid{{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 2, 0xc9, 3, 0, 0, 0, 1}};
    std::vector<std::uint16_t> pkeys{0xffff, 0};
    std::vector<ibv_gid_entry> gids;
    std::map<unsigned, kernel::Interface> interfaces;
    unsigned queue_blocks = 32768;   // of 64 bytes; it states this as its depth
    unsigned largest_request = 512;  // in bytes
    unsigned most_segments = 30;
    unsigned most_groups = 64;
    ibv_context_ops data_path{};  // of the contexts that are opened from now on

    // How it fails. The optional ones refuse once, after taking that many requests.
    bool is_present = true;
    bool refuses_memory = false;
    bool refuses_reset = false;
    std::optional<unsigned> refuses_send_after;
    std::optional<unsigned> refuses_receive_after;
    const ibv_cq* unreadable = nullptr;
    bool has_connection_manager = false;  // of another's
    int connect_error = 0;
    unsigned duplicate_mads = 0;  // so many are refused
    std::mutex resolving;         // the step to RTR of a reliable pair waits for it

    // What has been done to it.
    std::vector<Pair*> pairs;
    std::vector<ibv_mr*> regions;
    std::size_t registrations = 0;
    std::size_t address_handles = 0;
    std::size_t objects = 0;  // of all kinds, that have not been destroyed
    std::size_t doorbells = 0;
    std::deque<ibv_async_event> events;
    std::size_t unacknowledged = 0;
    int connection_manager = -1;  // its descriptor
    std::vector<ManagementDatagram> sent_mads;
    std::deque<ManagementDatagram> arriving_mads;  // for that
    std::vector<std::string> misuses;

    std::mutex mutex;

    /// Notes a misuse unless `condition` holds, and returns that.
    bool require(bool condition, const char* misuse);
};

/// Completes what a queue pair in an error state has taken.
void flush(Pair& pair);

/// Posting and polling, with every check.
ibv_context_ops strict_data_path();

}  // namespace isthmus::stand_in
