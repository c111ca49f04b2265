#include <gtest/gtest.h>

#include "toolkit/common/gpu_prices.h"

namespace halfbyte {
namespace {

TEST(Cost, GivesThePublishedFigures) {
    const Rental amd = {8, built_in_price("MI355X")->usd_per_gpu_hour};
    const Rental nvidia = {8, built_in_price("b200")->usd_per_gpu_hour};
    EXPECT_NEAR(amd.usd_per_million(2626), 1.2524, 1e-4);
    EXPECT_NEAR(nvidia.usd_per_million(3192), 1.3576, 1e-4);
    EXPECT_NEAR(nvidia.break_even_price(3192, amd.usd_per_million(2626)), 1.48 * 3192 / 2626, 1e-9);
    EXPECT_DOUBLE_EQ((Rental{2, 1.8, 0.5}).usd_each(4), 0.0005);
    EXPECT_FALSE(built_in_price("cpu"));
}

}  // namespace

}  // namespace halfbyte
