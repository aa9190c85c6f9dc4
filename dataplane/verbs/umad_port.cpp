#include "dataplane/verbs/umad_port.hpp"

#include <fcntl.h>

#include "lib/base/format.hpp"

namespace isthmus::verbs {

Envelope::Envelope(const Mad& content, Lid lid, std::uint8_t service_level, std::uint16_t pkey_index) {
    mad() = content;
    umad_set_addr(get(), lid.value, static_cast<int>(general_services_qpn.value), service_level,
                  static_cast<int>(general_services_qkey.value));
    address().pkey_index = pkey_index;
}

Result<std::unique_ptr<UmadPort>> UmadPort::open(const Adapter& adapter) {
    const int descriptor = umad_open_port(adapter.name().device.c_str(), adapter.name().port_number);
    if (descriptor == -EIO) {
        return fail("cannot open the port's management device ({}); check the permissions of /dev/infiniband/umad*",
                    system_cause());
    }
    if (descriptor < 0) {
        return fail("the port has no management device; load the module ib_umad");
    }
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    return std::unique_ptr<UmadPort>{new UmadPort{descriptor}};
}

UmadPort::~UmadPort() {
    umad_close_port(descriptor_);
}

int UmadPort::enrol(ManagementClass management_class, std::optional<std::uint8_t> method) {
    constexpr int class_version = 2;  // of both that we speak
    std::array<long, 16 / sizeof(long)> methods{method ? 1L << *method : 0};
    agent_ = umad_register(descriptor_, static_cast<int>(management_class), class_version, 0,
                           method ? methods.data() : nullptr);
    return agent_ < 0 ? errno : 0;
}

int UmadPort::send(Envelope& envelope, int patience_in_milliseconds) const {
    return umad_send(descriptor_, agent_, envelope.get(), sizeof(Mad), patience_in_milliseconds, 0) < 0 ? errno : 0;
}

Result<bool> UmadPort::receive(Envelope& envelope) const {
    int size = sizeof(Mad);
    if (umad_recv(descriptor_, envelope.get(), &size, 0) >= 0) {
        return true;
    }
    if (errno == EAGAIN || errno == EINTR) {
        return false;
    }
    return fail("cannot read the port's management device: {}", system_cause());
}

}  // namespace isthmus::verbs
