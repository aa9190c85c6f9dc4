// Errors as values. The message is for the operator: it gives the cause and, where there is one, the remedy.
#pragma once

#include <tl/expected.hpp>

#include <cerrno>
#include <string>

namespace isthmus {

struct Error {
    std::string message;
    bool unanswered = false;  // a request got no answer, so it may or may not have been carried out
};

template <class T = void>
using Result = tl::expected<T, Error>;

/// The system's words for an error number.
std::string system_cause(int number = errno);

/// Passes on the error of a result of another type.
template <class T>
tl::unexpected<Error> failure_of(const Result<T>& result) {
    return tl::unexpected(result.error());
}

}  // namespace isthmus
