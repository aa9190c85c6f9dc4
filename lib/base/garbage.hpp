#pragma once

#include <memory>

namespace isthmus {

/// An object of any type that readers may still be using. All that is left to do with it is to destroy it.
using Garbage = std::unique_ptr<const void, void (*)(const void*)>;

template <class T>
Garbage as_garbage(std::unique_ptr<T> object) {
    return {object.release(), [](const void* pointer) { delete static_cast<const T*>(pointer); }};
}

/// Destroys garbage once no reader can see it.
class Collector {
public:
    virtual void retire(Garbage garbage) = 0;

protected:
    ~Collector() = default;
};

}  // namespace isthmus
