#pragma once

#include <stdexcept>

#include "lib/base/format.hpp"

namespace isthmus::simulation {

/// An invariant does not hold.
struct Violation : std::runtime_error {
    using std::runtime_error::runtime_error;
};

template <class... Args>
void require(bool holds, fmt::format_string<Args...> otherwise, Args&&... args) {
    if (!holds) [[unlikely]] {
        throw Violation{fmt::format(otherwise, std::forward<Args>(args)...)};
    }
}

}  // namespace isthmus::simulation
