#include "dataplane/worker/worker.hpp"

#include <rte_cycles.h>

#include "dataplane/capture/taps.hpp"
#include "dataplane/fabric/fabric_port.hpp"
#include "dataplane/ip/stages.hpp"
#include "lib/base/overloaded.hpp"

namespace isthmus {
namespace {

using namespace std::chrono_literals;

// A gap shorter than this is part of the traffic.
constexpr Duration quiet_time = 50us;
constexpr Duration longest_sleep = 1ms;

}  // namespace

Worker::Worker(const Surroundings& surroundings)
    : index_(surroundings.index),
      tables_(surroundings.tables),
      mailbox_(surroundings.mailbox),
      control_bell_(surroundings.control_bell),
      spare_(surroundings.spare),
      may_sleep_(surroundings.may_sleep),
      cycles_per_microsecond_(std::max<std::uint64_t>(rte_get_tsc_hz() / US_PER_S, 1)),
      counters_(surroundings.interface_count),
      holds_(*this) {}

void Worker::serve(std::vector<Port*> ports, std::size_t port_count) {
    ports_ = std::move(ports);
    outputs_.resize(port_count);
}

void Worker::run(const std::atomic<bool>& stop) {
    tables_.reclaimer.online(index_);
    const std::uint64_t quiet_cycles = cycles_in(quiet_time);
    std::uint64_t last_busy = rte_rdtsc();
    bool was_busy = false;
    while (!stop.load(std::memory_order_relaxed)) {
        const bool busy = step();
        tables_.reclaimer.quiescent(index_);
        if (was_busy) {
            counters_.busy_cycles.add(now_ - last_busy);
        }
        was_busy = busy;
        if (busy) {
            last_busy = now_;
        } else if (now_ - last_busy > quiet_cycles) {
            rest(now_ - last_busy);
        }
    }
    tables_.reclaimer.offline(index_);
}

bool Worker::step(std::uint64_t now) {
    now_ = now;
    work_ = 0;
    for (Port* port : ports_) {
        port->poll(*this);
    }
    holds_.tick();
    flush_all();
    if (!mailbox_.commands.empty()) [[unlikely]] {
        run_commands();
    }
    return work_ != 0;
}

void Worker::run_commands() {
    std::array<Command, burst_size> space;
    const std::span commands = mailbox_.commands.pop(space);
    if (const capture::Taps* const capturing = taps()) [[unlikely]] {
        capturing->note_own(commands);
    }
    const Overloaded execute{
        [&](const command::Route& route) { ip_forward(*this, route.packet); },
        [&](const command::Deliver& deliver) { output(*this, deliver.packet, deliver.destination); },
        [&](const command::Transmit& transmit) { output(*this, transmit.packet, *transmit.endpoint); },
        [&](const command::Settled& settled) { holds_.settle(settled.destination); },
        [&](const command::PostSend& post) {
            SendRequest request{post.mbuf, post.handle};
            post.port->post_send(*this, std::span{&request, 1});
        },
    };
    for (const Command& command : commands) {
        std::visit(execute, command);
    }
    flush_all();
    note_work(commands.size());
    counters_.commands.add(commands.size());
    mailbox_.command_progress.completed.store(counters_.commands.get(), std::memory_order_release);
}

// Sleeping for a fraction of the silence so far keeps the added delay small beside the gaps in the traffic.
void Worker::rest(std::uint64_t quiet_cycles) {
    counters_.rests.add();
    if (std::exchange(control_needs_waking_, false)) {
        control_bell_.ring();
    }
    if (!may_sleep_) {
        return;
    }
    tables_.reclaimer.offline(index_);
    mailbox_.worker_asleep.store(true);
    std::atomic_thread_fence(std::memory_order_seq_cst);  // pairs with the one in Channel::post
    if (mailbox_.commands.empty()) {
        const std::chrono::microseconds silence{quiet_cycles / cycles_per_microsecond_};
        mailbox_.worker_bell.wait(std::min<Duration>(silence / 8, longest_sleep));
    }
    mailbox_.worker_asleep.store(false, std::memory_order_relaxed);
    tables_.reclaimer.online(index_);
}

// Packets come in runs for one interface, whose counters and queue are then touched once.
void Worker::send(std::span<const Outbound> packets) {
    while (!packets.empty()) {
        const Endpoint& first = *packets.front().endpoint;
        Output& output = outputs_[first.port.index()];
        const InterfaceId interface = first.interface;
        std::size_t count = 0;
        std::uint64_t bytes = 0;
        for (const Outbound& packet : packets.first(std::min(packets.size(), output.packets.room()))) {
            if (packet.endpoint->interface != interface) {
                break;
            }
            bytes += packet.mbuf->pkt_len;
            ++count;
        }
        traffic(interface).sent.add(count, bytes);
        output.port = &first.port;
        output.packets.append(packets.first(count));
        if (output.packets.full()) {
            flush(output);
        }
        packets = packets.subspan(count);
    }
}

void Worker::flush(Output& output) {
    output.port->send(*this, output.packets);
    output.packets.clear();
}

void Worker::flush_all() {
    for (Output& output : outputs_) {
        if (!output.packets.empty()) {
            flush(output);
        }
    }
}

void Worker::note_drop(const rte_mbuf* mbuf, Drop reason) {
    count_drop(reason);
    if (const capture::Taps* const capturing = taps()) [[unlikely]] {
        capturing->on_drop(index_, mbuf, reason);
    }
}

void Worker::drop(rte_mbuf* mbuf, Drop reason) {
    note_drop(mbuf, reason);
    rte_pktmbuf_free(mbuf);
}

void Worker::reject(const Packet& packet, Drop reason, IcmpError error, std::uint16_t mtu) {
    note_drop(packet.mbuf, reason);
    // Path MTU discovery has a class of its own, so that it works during a scan.
    const EventClass event_class = error == IcmpError::too_big ? EventClass::too_big : EventClass::error;
    const bool is_told =
        packet.origin != Origin::link_group || (error == IcmpError::too_big && packet.type == EtherType::ipv6);
    if (!is_told || tell_control(event_class, event::Undeliverable{packet, error, mtu}, packet.mbuf->nb_segs)) {
        rte_pktmbuf_free(packet.mbuf);
    }
}

void Worker::punt(EventClass event_class, const Event& event, rte_mbuf* mbuf) {
    if (const auto refusal = tell_control(event_class, event, mbuf->nb_segs)) {
        drop(mbuf, *refusal);
    }
}

std::optional<Drop> Worker::tell_control(EventClass event_class, const Event& event, unsigned buffers) {
    if (!limiter_.admit(event_class, now_, buffers)) {
        return Drop::control_rate_limited;
    }
    if (!mailbox_.events.push(event)) {
        return Drop::control_ring_full;
    }
    counters_.events.add();
    control_needs_waking_ = true;
    return std::nullopt;
}

}  // namespace isthmus
