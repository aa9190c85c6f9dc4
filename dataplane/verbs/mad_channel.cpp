#include "dataplane/verbs/mad_channel.hpp"

#include "lib/base/bits.hpp"
#include "lib/base/format.hpp"

namespace isthmus::verbs {
namespace {

constexpr int answer_time_in_milliseconds = 5000;
constexpr std::uint64_t administrator_guid = 0x0200'0000'0000'0002;  // the same in every subnet

}  // namespace

Result<std::unique_ptr<MadChannel>> MadChannel::open(const Adapter& adapter) {
    auto port = UmadPort::open(adapter);
    if (!port) {
        return failure_of(port);
    }
    // It claims no method, and so takes nothing away from the kernel's own client.
    if (const int number = (*port)->enrol(ManagementClass::subnet_administration); number != 0) {
        return fail("cannot register as a client of the subnet administrator: {}", system_cause(number));
    }
    return std::unique_ptr<MadChannel>{new MadChannel{std::move(*port), adapter.needs_grh()}};
}

Result<> MadChannel::send(const AddressVector& to, std::uint16_t pkey_index, Mad mad) {
    const std::uint32_t attempt = next_attempt_++;
    const Be64 transaction = std::exchange(mad.transaction, attempt);
    Envelope envelope{mad, to.lid, to.service_level, pkey_index};
    if (needs_grh_) {
        ib_mad_addr& address = envelope.address();
        address.grh_present = 1;
        store(address.gid, to.gid);
        store(&address.gid[8], Be64{administrator_guid});
    }
    if (const int number = port_->send(envelope, answer_time_in_milliseconds); number != 0) {
        return fail("cannot send a management datagram: {}", system_cause(number));
    }
    transactions_[attempt] = transaction;
    return {};
}

Result<std::optional<ReceivedMad>> MadChannel::receive() {
    for (;;) {
        Envelope envelope;
        if (const Result<bool> has_come = port_->receive(envelope); !has_come.value_or(false)) {
            return has_come.map([](bool) { return std::optional<ReceivedMad>{}; });
        }
        // A request that timed out comes back with a status. The top half of the number is the kernel's.
        const auto known = transactions_.extract(static_cast<std::uint32_t>(envelope.mad().transaction.value()));
        if (known && umad_status(envelope.get()) == 0) {
            envelope.mad().transaction = known.mapped();
            return ReceivedMad{{.lid = {be16toh(envelope.address().lid)}}, envelope.mad()};
        }
    }
}

}  // namespace isthmus::verbs
