#include <gtest/gtest.h>

#include "device/check/op_cases.h"
#include "device/gpu/emulator/emulated_driver.h"
#include "device/gpu/gpu_backend.h"
#include "support/cut_sequences.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

class GpuRecurrence : public testing::TestWithParam<gpu::Chip> {
protected:
    GpuRecurrence() { backend.reserve(kCaseLimits); }

    bool has_launched(gpu::Kernel kernel) {
        return backend.device().counts().kernels.test(static_cast<std::size_t>(kernel));
    }

    GpuBackend backend{gpu::make_emulated_driver(GetParam())};
};

TEST_P(GpuRecurrence, GivesTheSameBitsHoweverASequenceIsCut) {
    CutSequences(backend, {1, 1, 32, 64, true, -5}, 40).expect_the_same_bits(25);
    EXPECT_TRUE(has_launched(gpu::Kernel::delta_rule_narrow));
    EXPECT_TRUE(has_launched(gpu::Kernel::delta_rule_wide));
}

TEST_P(GpuRecurrence, GivesTheSameBitsWhenTheWorkspaceTakesAFewHeadsAtATime) {
    CutSequences sequences(backend, {2, 4, 16, 8}, 20);
    backend.device().reserve_workspace(330'000);

    constexpr int kSteps = 25;
    const std::int64_t before = backend.launch_counts()->kernels;
    sequences.expect_the_same_bits(kSteps);
    EXPECT_GT(backend.launch_counts()->kernels - before, 3 * kSteps);
}

TEST_P(GpuRecurrence, RefusesShapesPastItsLimits) {
    const auto refuses = [&](const RecurrentShape& shape, const char* words) {
        return fails_with([&] { CutSequences(backend, shape, 4); }, {words});
    };
    EXPECT_TRUE(refuses({1, 1, 256, 32}, "at most 128 values in a recurrent head"));
    EXPECT_TRUE(refuses({1, 1, 32, 36}, "multiples of 8"));
    EXPECT_TRUE(refuses({1, 1, 32, 32, false, 0, 5}, "at most 4 taps"));
}

INSTANTIATE_TEST_SUITE_P(Emulated, GpuRecurrence, testing::ValuesIn(gpu::kChips),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace halfbyte
