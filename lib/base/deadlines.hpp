#pragma once

#include <map>
#include <optional>
#include <set>

#include "lib/base/time.hpp"

namespace isthmus {

/// At most one deadline for each key, taken out in the order in which they fall due.
template <class Key>
class Deadlines {
public:
    void set(const Key& key, Instant due) {
        cancel(key);
        by_key_.emplace(key, due);
        by_time_.emplace(due, key);
    }

    void cancel(const Key& key) {
        if (const auto node = by_key_.extract(key)) {
            by_time_.erase({node.mapped(), key});
        }
    }

    std::optional<Instant> earliest() const {
        return by_time_.empty() ? std::nullopt : std::optional{by_time_.begin()->first};
    }

    std::optional<Key> take_due(Instant now) {
        if (by_time_.empty() || by_time_.begin()->first > now) {
            return std::nullopt;
        }
        const Key key = by_time_.begin()->second;
        cancel(key);
        return key;
    }

private:
    std::map<Key, Instant> by_key_;
    std::set<std::pair<Instant, Key>> by_time_;
};

}  // namespace isthmus
