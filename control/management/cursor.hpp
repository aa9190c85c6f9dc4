#pragma once

#include <any>
#include <ranges>
#include <utility>

namespace isthmus {

/// Where a listing in slices has got to. It keeps a key and no iterator, as the table changes between slices. So a row
/// that stays throughout is listed exactly once, and one that comes or goes meanwhile at most once.
class Cursor {
public:
    static constexpr std::size_t rows_in_a_slice = 128;

    /// Null at the start.
    template <class Key>
    const Key* last() const {
        return std::any_cast<Key>(&last_);
    }
    /// Without this call, the current slice is the last.
    void resume_after(std::any key) {
        last_ = std::move(key);
        has_more_ = true;
    }
    /// Asked once after each slice.
    bool take_has_more() { return std::exchange(has_more_, false); }

    /// The next slice of an ordered map. Entries with equal keys stay together.
    template <class Map>
    auto next_of(const Map& map) {
        const auto* const key = last<typename Map::key_type>();
        const auto first = key != nullptr ? map.upper_bound(*key) : map.begin();
        auto end = std::ranges::next(first, rows_in_a_slice - 1, map.end());
        if (end != map.end()) {
            resume_after(end->first);
            end = map.upper_bound(end->first);
        }
        return std::ranges::subrange{first, end};
    }

private:
    std::any last_;
    bool has_more_ = false;
};

}  // namespace isthmus
