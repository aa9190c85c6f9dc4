// Reads the fields of a request, which may have any shape.
#pragma once

#include <optional>

#include "control/management/topics.hpp"

namespace isthmus {

inline constexpr std::string_view unknown_request =
    "this gateway does not know the request; it may be older than this command";

/// Empty if the request has no such text.
inline std::string text_in(const Row& request, const std::string& key) {
    return request.contains(key) && request[key].is_string() ? request[key].get<std::string>() : "";
}

/// Absent if the request has no such number within the bounds.
template <class T>
std::optional<T> number_in(const Row& request, const std::string& key, T least = 0,
                           T most = std::numeric_limits<T>::max()) {
    if (!request.contains(key) || !request[key].is_number_unsigned()) {
        return std::nullopt;
    }
    const auto number = request[key].get<std::uint64_t>();
    return number >= least && number <= most ? std::optional{static_cast<T>(number)} : std::nullopt;
}

}  // namespace isthmus
