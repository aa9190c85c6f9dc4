#include "control/management/cursor.hpp"

#include <gtest/gtest.h>

#include <map>
#include <numeric>
#include <vector>

namespace isthmus {
namespace {

TEST(Cursor, ListsEachRowOnceThoughTheListedOnesGoAndOthersComeBehindIt) {
    for (const int size : {0, 1, 127, 128, 129, 1000}) {
        std::multimap<int, int> table;
        std::vector<int> rows(size);
        std::iota(rows.begin(), rows.end(), 0);
        for (const int row : rows) {
            table.emplace(row / 3, row);
        }
        std::vector<int> listed;
        Cursor cursor;
        do {
            const auto slice = cursor.next_of(table);
            EXPECT_LE(std::ranges::distance(slice), Cursor::rows_in_a_slice + 2);
            for (const auto& [key, row] : slice) {
                listed.push_back(row);
            }
            table.erase(slice.begin(), slice.end());
            table.emplace(-1, -1);
        } while (cursor.take_has_more());
        EXPECT_EQ(listed, rows);
    }
}

}  // namespace
}  // namespace isthmus
