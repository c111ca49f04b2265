#include "base/log_guard.h"

#include <gtest/gtest.h>

namespace halfbyte {
namespace {

TEST(LogGuard, ThinsOutARepeatedLineButNoOther) {
    LogGuard guard;
    const LogGuard::Time start;
    int written = 0;
    for (int i = 0; i < 1000; ++i) {
        written += guard.admit("again", false, true, start).empty() ? 0 : 1;
    }
    EXPECT_EQ(written, LogGuard::kRepeatsAMinute);
    EXPECT_EQ(guard.admit("other", false, true, start), "other (earlier lines left out: 990)");
    EXPECT_EQ(guard.admit("again", false, true, start + std::chrono::minutes(1)), "again");
}

}  // namespace
}  // namespace halfbyte
