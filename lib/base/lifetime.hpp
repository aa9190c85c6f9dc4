#pragma once

#include <memory>
#include <utility>

namespace isthmus {

/// A member of an object that may be destroyed while answers for it are still to come.
class Lifetime {
public:
    /// A function that calls `action`, unless the object is gone by then.
    template <class Action>
    auto guard(Action action) const {
        return [owner = std::weak_ptr{token_}, action = std::move(action)](const auto&... arguments) {
            if (!owner.expired()) {
                action(arguments...);
            }
        };
    }

private:
    std::shared_ptr<bool> token_ = std::make_shared<bool>();
};

}  // namespace isthmus
