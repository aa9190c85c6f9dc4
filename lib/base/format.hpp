// Lets fmt print every type of ours that has a to_string().
#pragma once

#include <fmt/format.h>

#include "lib/base/result.hpp"

namespace isthmus {

/// Never called: argument-dependent lookup finds it for our own types only.
template <class T>
void declared_in_isthmus(const T&);

template <class... Args>
tl::unexpected<Error> fail(fmt::format_string<Args...> format, Args&&... args) {
    return tl::unexpected(Error{fmt::format(format, std::forward<Args>(args)...)});
}

}  // namespace isthmus

template <class T>
    requires requires(const T& value) {
        declared_in_isthmus(value);
        to_string(value);
    }
struct fmt::formatter<T> : fmt::formatter<fmt::string_view> {
    auto format(const T& value, fmt::format_context& context) const {
        return fmt::formatter<fmt::string_view>::format(to_string(value), context);
    }
};
