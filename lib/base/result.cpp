#include "lib/base/result.hpp"

#include <system_error>

namespace isthmus {

std::string system_cause(int number) {
    return std::generic_category().message(number);
}

}  // namespace isthmus
