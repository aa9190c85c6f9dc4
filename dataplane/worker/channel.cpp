#include "dataplane/worker/channel.hpp"

#include "dataplane/dpdk/mbuf.hpp"
#include "dataplane/fabric/fabric_port.hpp"
#include "dataplane/worker/mailbox.hpp"

namespace isthmus {
namespace {

Packet own_packet(rte_mbuf* mbuf, InterfaceId interface, EtherType type) {
    return {.mbuf = mbuf, .interface = interface, .type = type, .origin = Origin::local};
}

}  // namespace

Channel::Channel(std::size_t workers, unsigned in_send_queues, Reclaimer& reclaimer)
    : reclaimer_(reclaimer), pool_(pool_shape(in_send_queues), SOCKET_ID_ANY) {
    while (mailboxes_.size() < workers) {
        reclaimer.watch(mailboxes_.emplace_back(std::make_unique<Mailbox>())->command_progress,
                        Reclaimer::Stage::commands);
    }
}

Channel::~Channel() = default;

void Channel::route(InterfaceId interface, EtherType type, Bytes packet) {
    send(packet, [&](rte_mbuf* mbuf) { return command::Route{own_packet(mbuf, interface, type)}; });
}

void Channel::deliver(const Destination& destination, EtherType type, Bytes packet) {
    send(packet, [&](rte_mbuf* mbuf) {
        return command::Deliver{own_packet(mbuf, destination.interface(), type), destination};
    });
}

void Channel::transmit(std::unique_ptr<Endpoint> endpoint, EtherType type, Bytes packet) {
    send(packet, [&](rte_mbuf* mbuf) {
        return command::Transmit{own_packet(mbuf, endpoint->interface, type), endpoint.get()};
    });
    reclaimer_.retire(std::move(endpoint));
}

void Channel::post_send(FabricPort& port, std::unique_ptr<AddressHandle> handle, Bytes payload) {
    send(payload, [&](rte_mbuf* mbuf) { return command::PostSend{mbuf, &port, handle.get()}; });
    reclaimer_.retire(std::move(handle));
}

void Channel::settle(const Destination& destination) {
    const auto node = waiting_.extract(destination);
    for (std::uint64_t workers = node ? node.mapped() : 0; workers != 0; workers &= workers - 1) {
        post(std::countr_zero(workers), command::Settled{destination});
    }
}

std::size_t Channel::receive(const std::function<void(const Event&)>& handle) {
    std::size_t count = 0;
    for (std::size_t worker = 0; worker < mailboxes_.size(); ++worker) {
        std::array<Event, 4 * burst_size> space;
        for (const Event& event : mailboxes_[worker]->events.pop(space)) {
            if (const auto* miss = std::get_if<event::Miss>(&event)) {
                waiting_[miss->destination] |= std::uint64_t{1} << worker;
            }
            handle(event);
            ++count;
        }
    }
    return count;
}

void Channel::send(Bytes bytes, const std::function<Command(rte_mbuf*)>& make_command) {
    OwnedMbuf mbuf = copy_to_mbuf(bytes, pool_.get());
    if (!mbuf) {
        drops_.add(Drop::no_buffer);
    } else if (post(0, make_command(mbuf.get()))) {
        std::ignore = mbuf.release();
    } else {
        drops_.add(Drop::command_ring_full);
    }
}

bool Channel::post(std::size_t worker, const Command& command) {
    Mailbox& mailbox = *mailboxes_[worker];
    if (!mailbox.commands.push(command)) {
        return false;
    }
    mailbox.command_progress.posted.fetch_add(1, std::memory_order_release);
    std::atomic_thread_fence(std::memory_order_seq_cst);  // the worker sees the command, or we see it asleep
    if (mailbox.worker_asleep.load(std::memory_order_relaxed) && mailbox.worker_asleep.exchange(false)) {
        mailbox.worker_bell.ring();
    }
    return true;
}

}  // namespace isthmus
