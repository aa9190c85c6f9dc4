#include "dataplane/verbs/mad_channel.hpp"

#include <fcntl.h>
#include <infiniband/umad.h>

#include "lib/base/bits.hpp"
#include "lib/base/format.hpp"

namespace isthmus::verbs {
namespace {

constexpr int administration_version = 2;
constexpr int patience_in_milliseconds = 5000;
constexpr std::uint64_t administrator_guid = 0x0200'0000'0000'0002;  // the same in every subnet

/// libibumad's header, and the MAD behind it.
class Envelope {
public:
    void* get() { return bytes_.data(); }
    Mad& mad() { return *static_cast<Mad*>(umad_get_mad(get())); }

private:
    alignas(ib_user_mad) std::array<std::uint8_t, sizeof(ib_user_mad) + sizeof(Mad)> bytes_{};
};

}  // namespace

Result<std::unique_ptr<MadChannel>> MadChannel::open(const Adapter& adapter) {
    const int descriptor = umad_open_port(adapter.name().device.c_str(), adapter.name().port_number);
    if (descriptor == -EIO) {
        return fail("cannot open the port's management device ({}); check the permissions of /dev/infiniband/umad*",
                    system_cause());
    }
    if (descriptor < 0) {
        return fail("the port has no management device; load the module ib_umad");
    }
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    std::unique_ptr<MadChannel> channel{new MadChannel{descriptor, adapter.needs_grh()}};
    // It claims no method, and so takes nothing away from the kernel's own client.
    channel->agent_ = umad_register(descriptor, static_cast<int>(ManagementClass::subnet_administration),
                                    administration_version, 0, nullptr);
    if (channel->agent_ < 0) {
        return fail("cannot register as a client of the subnet administrator: {}", system_cause());
    }
    return channel;
}

MadChannel::~MadChannel() {
    umad_close_port(descriptor_);
}

Result<> MadChannel::send(const AddressVector& to, std::uint16_t pkey_index, Mad mad) {
    const std::uint32_t attempt = next_attempt_++;
    const Be64 transaction = std::exchange(mad.transaction, attempt);
    Envelope envelope;
    envelope.mad() = mad;
    umad_set_addr(envelope.get(), to.lid.value, static_cast<int>(general_services_qpn.value), to.service_level,
                  static_cast<int>(general_services_qkey.value));
    umad_set_pkey(envelope.get(), pkey_index);
    if (needs_grh_) {
        ib_mad_addr& address = *umad_get_mad_addr(envelope.get());
        address.grh_present = 1;
        store(address.gid, to.gid);
        store(&address.gid[8], Be64{administrator_guid});
    }
    if (umad_send(descriptor_, agent_, envelope.get(), sizeof mad, patience_in_milliseconds, 0) < 0) {
        return fail("cannot send a management datagram: {}", system_cause());
    }
    transactions_[attempt] = transaction;
    return {};
}

Result<std::optional<ReceivedMad>> MadChannel::receive() {
    for (;;) {
        Envelope envelope;
        int size = sizeof(Mad);
        if (umad_recv(descriptor_, envelope.get(), &size, 0) < 0) {
            if (errno == EAGAIN || errno == EINTR) {
                return std::nullopt;
            }
            return fail("cannot read the port's management device: {}", system_cause());
        }
        // A request that timed out comes back with a status. The top half of the number is the kernel's.
        const auto known = transactions_.extract(static_cast<std::uint32_t>(envelope.mad().transaction.value()));
        if (known && umad_status(envelope.get()) == 0) {
            envelope.mad().transaction = known.mapped();
            return ReceivedMad{{.lid = {be16toh(umad_get_mad_addr(envelope.get())->lid)}}, envelope.mad()};
        }
    }
}

}  // namespace isthmus::verbs
