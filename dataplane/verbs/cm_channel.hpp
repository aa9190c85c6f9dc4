// The connection manager's datagrams, through the kernel's QP1. One agent of a port gets them all: ours, or ib_cm.
#pragma once

#include "dataplane/fabric/mad_origin.hpp"
#include "dataplane/verbs/errands.hpp"
#include "dataplane/verbs/surroundings.hpp"
#include "dataplane/verbs/umad_port.hpp"
#include "lib/ib/address_vector.hpp"

namespace isthmus::verbs {

class CmChannel {
public:
    /// It outlives its errands.
    static Result<std::unique_ptr<CmChannel>> open(const Adapter& adapter, const Surroundings& surroundings,
                                                   Errands& errands);

    /// It leaves after all earlier errands for that peer, or is lost. The kernel replaces the top half of its
    /// transaction ID, even in a reply.
    Result<> send(const AddressVector& to, const Mad& mad, Pkey pkey);
    /// Nothing if none is waiting, or if the next is not for us. Fails once the device has gone.
    Result<std::optional<ReceivedMad>> receive();

    int descriptor() const { return ports_.back()->descriptor(); }

private:
    CmChannel(const Adapter& adapter, const Surroundings& surroundings, Errands& errands)
        : adapter_(adapter), surroundings_(surroundings), errands_(errands) {}

    tl::expected<MadOrigin, Drop> origin_of(const ib_mad_addr& address) const;

    const Adapter& adapter_;
    const Surroundings& surroundings_;
    Errands& errands_;
    // A descriptor is locked while a send waits, even against reading. So each thread has one, and the last receives.
    std::vector<std::unique_ptr<UmadPort>> ports_;
    int reported_ = 0;
};

}  // namespace isthmus::verbs
