// Lets fmt print every type of ours that has a to_string().
#pragma once

#include <fmt/format.h>

#include "lib/base/result.hpp"

namespace isthmus {

template <class T>
concept Printable = !std::is_arithmetic_v<T> && requires(const T& value) {
    { to_string(value) } -> std::same_as<std::string>;
};

template <class... Args>
tl::unexpected<Error> fail(fmt::format_string<Args...> format, Args&&... args) {
    return tl::unexpected(Error{fmt::format(format, std::forward<Args>(args)...)});
}

}  // namespace isthmus

template <isthmus::Printable T>
struct fmt::formatter<T> : fmt::formatter<fmt::string_view> {
    auto format(const T& value, fmt::format_context& context) const {
        return fmt::formatter<fmt::string_view>::format(to_string(value), context);
    }
};
