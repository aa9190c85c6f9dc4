#include "dataplane/verbs/cm_channel.hpp"

#include "dataplane/clock.hpp"
#include "dataplane/verbs/address.hpp"
#include "lib/base/bits.hpp"
#include "lib/base/format.hpp"
#include "lib/base/time.hpp"

namespace isthmus::verbs {
namespace {

using namespace std::chrono_literals;

constexpr std::uint8_t send_method = 0x03;
// By then it has been sent again, if it is still wanted.
constexpr Duration longest_wait = 2s;
constexpr std::size_t most_waiting = 4096;  // for one peer

Error explain_refusal(int number) {
    if (number != EINVAL) {
        return {fmt::format("cannot register for the connection manager's datagrams: {}", system_cause(number))};
    }
    if (is_kernel_cm_loaded()) {
        return {kernel_cm_obstacle};
    }
    return {"another program, or the kernel's ib_cm, takes the port's connection requests; stop it and start again"};
}

/// The kernel refuses a transaction ID while another datagram with it is in the send queue, as a REP's MRA may be.
int send_when_distinct(const UmadPort& port, Envelope& envelope) {
    int number = port.send(envelope, 0);
    for (Duration pause = 100us; number == EINVAL && pause < 50ms; pause *= 4) {
        std::this_thread::sleep_for(pause);
        number = port.send(envelope, 0);
    }
    return number;
}

}  // namespace

Result<std::unique_ptr<CmChannel>> CmChannel::open(const Adapter& adapter, const Surroundings& surroundings,
                                                   Errands& errands) {
    std::unique_ptr<CmChannel> channel{new CmChannel{adapter, surroundings, errands}};
    for (std::size_t index = 0; index <= Errands::most_threads; ++index) {
        auto port = UmadPort::open(adapter);
        if (!port) {
            return failure_of(port);
        }
        const auto method = index == Errands::most_threads ? std::optional{send_method} : std::nullopt;
        if (const int number = (*port)->enrol(ManagementClass::connection, method); number != 0) {
            return tl::unexpected(explain_refusal(number));
        }
        channel->ports_.push_back(std::move(*port));
    }
    return channel;
}

Result<> CmChannel::send(const AddressVector& to, const Mad& mad, Pkey pkey) {
    const auto pkey_index = surroundings_.pkey_index_of(pkey);
    if (!pkey_index) {
        return failure_of(pkey_index);
    }
    const auto own = surroundings_.gids.locate(to.entry);
    if (!own) {
        return failure_of(own);
    }
    if (errands_.waiting_for({to.gid, to.lid}) >= most_waiting) {
        return fail("too many management datagrams are waiting for {}", to.gid);
    }
    Envelope envelope{mad, to.lid, to.service_level, *pkey_index};
    if (needs_grh(adapter_, to)) {
        ib_mad_addr& address = envelope.address();
        address.grh_present = 1;
        address.gid_index = own->index;
        address.hop_limit = to.hop_limit;
        address.traffic_class = to.traffic_class;
        address.flow_label = htobe32(to.flow_label);
        store(address.gid, to.gid);
    }
    const Instant deadline = clock_now() + longest_wait;
    errands_.submit({to.gid, to.lid}, [this, envelope, deadline, peer = to.gid](std::size_t thread) mutable {
        const bool is_due = clock_now() < deadline;
        const int number = is_due ? send_when_distinct(*ports_[thread], envelope) : 0;
        return number == 0 ? Errands::Sequel{} : [this, number, peer] {
            if (std::exchange(reported_, number) != number) {
                surroundings_.warn(
                    fmt::format("cannot send a management datagram to {}: {}", peer, addressing_cause(number)));
            }
        };
    });
    return {};
}

Result<std::optional<ReceivedMad>> CmChannel::receive() {
    Envelope envelope;
    return ports_.back()->receive(envelope).map([&](bool has_come) -> std::optional<ReceivedMad> {
        if (!has_come) {
            return std::nullopt;
        }
        const auto origin = origin_of(envelope.address());
        if (!origin) {
            surroundings_.drops.add(origin.error());
            return std::nullopt;
        }
        return ReceivedMad{*origin, envelope.mad()};
    });
}

tl::expected<MadOrigin, Drop> CmChannel::origin_of(const ib_mad_addr& address) const {
    const PortInfo& port = surroundings_.port;
    const GidMirror& gids = surroundings_.gids;
    if (address.pkey_index >= port.pkeys.size()) {
        return tl::unexpected(Drop::bad_pkey);
    }
    const bool has_grh = address.grh_present != 0;
    const Gid source = has_grh ? load<Gid>(address.gid) : port.gid;
    const Pkey pkey = port.pkeys[address.pkey_index];
    if (adapter_.link_layer() == LinkLayer::infiniband) {
        return MadOrigin{gids.indexes().front(), source, {be16toh(address.lid)}, pkey, address.sl, has_grh};
    }
    for (const GidIndex index : gids.indexes()) {
        if (const auto own = gids.locate(index); has_grh && own && own->index == address.gid_index) {
            if (!gids.table().find(index)->reaches(source)) {
                return tl::unexpected(Drop::source_unreachable);
            }
            return MadOrigin{.entry = index, .gid = source, .pkey = pkey};
        }
    }
    return tl::unexpected(Drop::gid_not_accepted);
}

}  // namespace isthmus::verbs
