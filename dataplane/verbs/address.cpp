#include "dataplane/verbs/address.hpp"

#include <infiniband/verbs.h>

#include "lib/base/format.hpp"

namespace isthmus::verbs {

Result<std::shared_ptr<const Address>> Address::create(const std::shared_ptr<const Adapter>& adapter,
                                                       unsigned gid_index, const AddressVector& to) {
    ibv_ah_attr attributes{.grh = {std::bit_cast<ibv_gid>(to.gid), to.flow_label, static_cast<std::uint8_t>(gid_index),
                                   to.hop_limit, to.traffic_class},
                           .dlid = to.lid.value,
                           .sl = to.service_level,
                           .static_rate = to.rate.gigabits() != 0 ? to.rate.code : std::uint8_t{IBV_RATE_MAX},
                           .is_global = adapter->needs_grh() || to.gid.is_multicast() || to.hop_limit != 0,
                           .port_num = adapter->name().port_number};
    Owned<ibv_ah> handle{ibv_create_ah(adapter->domain(), &attributes), ibv_destroy_ah};
    if (!handle) {
        const int number = errno;
        const bool is_silent = number == ETIMEDOUT || number == EHOSTUNREACH;
        return fail("the kernel makes no address handle for {}: {}", to.gid,
                    is_silent ? "it does not answer on the underlay" : system_cause(number));
    }
    return std::make_shared<const Address>(Address{adapter, gid_index, std::move(handle)});
}

}  // namespace isthmus::verbs
