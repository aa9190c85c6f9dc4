// Names the keys in which two parts of a configuration differ.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

namespace isthmus {

template <class Part>
struct Aspect {
    std::string_view key;
    bool (*differs)(const Part&, const Part&);
};

template <auto Field, class Part>
bool differ_in(const Part& first, const Part& second) {
    return first.*Field != second.*Field;
}

template <class Part>
std::vector<std::string_view> differing_keys(const Part& first, const Part& second,
                                             std::initializer_list<Aspect<Part>> aspects) {
    std::vector<std::string_view> keys;
    for (const Aspect<Part>& aspect : aspects) {
        if (aspect.differs(first, second)) {
            keys.push_back(aspect.key);
        }
    }
    return keys;
}

}  // namespace isthmus
