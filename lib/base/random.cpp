#include "lib/base/random.hpp"

#include <random>

namespace isthmus {

std::uint64_t random_seed() {
    std::random_device source;
    return std::uniform_int_distribution<std::uint64_t>{}(source);
}

}  // namespace isthmus
