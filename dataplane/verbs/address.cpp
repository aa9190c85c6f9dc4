#include "dataplane/verbs/address.hpp"

#include <infiniband/verbs.h>

#include "lib/base/format.hpp"

namespace isthmus::verbs {

bool needs_grh(const Adapter& adapter, const AddressVector& to) {
    return adapter.needs_grh() || to.gid.is_multicast() || to.hop_limit != 0;
}

ibv_ah_attr attributes_of(const Adapter& adapter, unsigned gid_index, const AddressVector& to) {
    return {.grh = {std::bit_cast<ibv_gid>(to.gid), to.flow_label, static_cast<std::uint8_t>(gid_index), to.hop_limit,
                    to.traffic_class},
            .dlid = to.lid.value,
            .sl = to.service_level,
            .static_rate = to.rate.gigabits() != 0 ? to.rate.code : std::uint8_t{IBV_RATE_MAX},
            .is_global = needs_grh(adapter, to),
            .port_num = adapter.name().port_number};
}

std::string addressing_cause(int number) {
    return number == ETIMEDOUT || number == EHOSTUNREACH ? "it does not answer on the underlay" : system_cause(number);
}

Result<std::shared_ptr<const Address>> Address::create(const std::shared_ptr<const Adapter>& adapter,
                                                       unsigned gid_index, const AddressVector& to) {
    ibv_ah_attr attributes = attributes_of(*adapter, gid_index, to);
    Owned<ibv_ah> handle{ibv_create_ah(adapter->domain(), &attributes), ibv_destroy_ah};
    if (!handle) {
        return fail("the kernel makes no address handle for {}: {}", to.gid, addressing_cause(errno));
    }
    return std::make_shared<const Address>(Address{adapter, gid_index, std::move(handle)});
}

}  // namespace isthmus::verbs
