#pragma once

#include "dataplane/fabric/fabric_port.hpp"
#include "dataplane/verbs/adapter.hpp"

struct ibv_ah;
struct ibv_ah_attr;

namespace isthmus::verbs {

class DatagramQueues;

bool needs_grh(const Adapter& adapter, const AddressVector& to);
ibv_ah_attr attributes_of(const Adapter& adapter, unsigned gid_index, const AddressVector& to);
/// For the error number of a call in which the kernel resolves an address.
std::string addressing_cause(int number);

/// An adapter's address handle.
struct Address {
    std::shared_ptr<const Adapter> adapter;
    unsigned gid_index = 0;  // the kernel's
    Owned<ibv_ah> handle;

    /// For a unicast address on RoCE this waits while the kernel resolves it. Any thread may call it.
    static Result<std::shared_ptr<const Address>> create(const std::shared_ptr<const Adapter>& adapter,
                                                         unsigned gid_index, const AddressVector& to);
};

/// All that a worker needs for a send, in one cache line.
struct SendHandle final : AddressHandle {
    DatagramQueues* queues = nullptr;
    ibv_ah* handle = nullptr;
    const Adapter* adapter = nullptr;  // not the queues' any more, if the device has been opened again
    Qpn qpn;
    Qkey qkey;
    std::shared_ptr<const Address> address;
};

inline const SendHandle& handle_of(const SendRequest& request) {
    return static_cast<const SendHandle&>(*request.handle);
}

}  // namespace isthmus::verbs
