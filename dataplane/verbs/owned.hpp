#pragma once

#include <memory>

namespace isthmus::verbs {

/// Owns an object of libibverbs, with the function that ends it.
template <class T>
using Owned = std::unique_ptr<T, int (*)(T*)>;

}  // namespace isthmus::verbs
