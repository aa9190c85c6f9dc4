#pragma once

#include <cstdint>

namespace isthmus {

/// An interface's place in the gateway's tables.
enum class InterfaceId : std::uint16_t {};

}  // namespace isthmus
