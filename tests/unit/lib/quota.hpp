#pragma once

#include <gtest/gtest.h>

#include <functional>

namespace isthmus::test {

/// Fills one of the connection manager's quotas, and goes one past each of its three edges. `take` is given the number
/// of a peer, which is less than `total`, and tells whether there was room.
inline void expect_quota(unsigned each, unsigned shared, unsigned total, const std::function<bool(unsigned)>& take) {
    // With this one held, the shared room ends before the share of the peer that fills it.
    ASSERT_TRUE(take(0));
    unsigned peer = 1;
    for (unsigned held = 1; held < shared; ++peer) {
        for (unsigned own = 0; own < each && held < shared; ++own, ++held) {
            ASSERT_TRUE(take(peer)) << "with " << own << " of its own, and " << held << " in all";
        }
        ASSERT_FALSE(take(peer)) << "with " << held << " in all";
    }
    for (unsigned held = shared; held < total; ++held) {
        ASSERT_TRUE(take(peer++)) << "a newcomer, with " << held << " in all";
    }
    EXPECT_FALSE(take(peer));
}

}  // namespace isthmus::test
