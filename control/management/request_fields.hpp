// Reads the fields of a request, which may have any shape, and writes its answer.
#pragma once

#include <optional>

#include "control/management/topics.hpp"
#include "lib/base/result.hpp"

namespace isthmus {

inline constexpr std::string_view unknown_request =
    "this gateway does not know the request; it may be older than this command";

inline std::string to_text(const Row& row) {
    return row.dump(-1, ' ', false, Row::error_handler_t::replace);
}

/// An answer: the row under its key, or the error.
inline std::string to_text(const std::string& key, const Result<Row>& result) {
    return to_text(result ? Row::object({{key, *result}}) : Row{{"error", result.error().message}});
}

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
