#include "lib/rc/parameters.hpp"

namespace isthmus::rc {

std::string to_string(Failure failure) {
    constexpr std::array causes{"the peer acknowledges nothing, and the retries are used up",
                                "the peer has no receive buffer, and the retries are used up",
                                "the peer calls a request invalid",
                                "the peer refuses a key, a range or a right of access",
                                "the peer could not carry out a request",
                                "the peer's response does not fit the request",
                                "the peer sent a request with a wrong opcode, order or length",
                                "the peer used a wrong key, range or right of access",
                                "the peer stopped in the middle of a message",
                                "the adapter failed the queue pair"};
    static_assert(causes.size() == static_cast<std::size_t>(Failure::adapter) + 1);
    return causes.at(static_cast<std::size_t>(failure));
}

}  // namespace isthmus::rc
