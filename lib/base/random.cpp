#include "lib/base/random.hpp"

#include <random>

namespace isthmus {

// Weak, as the simulation has its own.
[[gnu::weak]] std::uint64_t random_seed() {
    std::random_device source;
    return std::uniform_int_distribution<std::uint64_t>{}(source);
}

}  // namespace isthmus
