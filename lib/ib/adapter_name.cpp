#include "lib/ib/adapter_name.hpp"

#include "lib/base/bits.hpp"
#include "lib/base/format.hpp"

namespace isthmus {

Guid guid_in(const Gid& gid) {
    return {load<Be64>(&gid.bytes[8]).value()};
}

std::string to_string(Guid guid) {
    return fmt::format("0x{:016x}", guid.value);
}

std::string to_string(const AdapterName& name) {
    return name.guid ? fmt::format("GUID {}", *name.guid) : fmt::format("{}/{}", name.device, name.port_number);
}

}  // namespace isthmus
