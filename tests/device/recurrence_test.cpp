#include <gtest/gtest.h>

#include "device/check/op_cases.h"
#include "device/cpu/cpu_backend.h"
#include "device/emulation/kernels_under_test.h"
#include "device/reference/reference_backend.h"
#include "support/cut_sequences.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

std::unique_ptr<Backend> recurrent_cpu(const Kernels& kernels = find_kernels("auto")) {
    auto backend = make_cpu_backend(kernels, 3);
    backend->reserve(kCaseLimits);
    return backend;
}

TEST(DeltaRule, GivesTheSameBitsHoweverASequenceIsCut) {
    for (const RecurrentShape& shape : {RecurrentShape{2, 2, 32, 32, true, -5}, {1, 2, 32, 64}}) {
        CutSequences(*make_reference_backend(), shape, 40).expect_the_same_bits(10);
        for (const Kernels* kernels : kernels_under_test()) {
            SCOPED_TRACE(kernels->name);
            const int steps = kernels == usable_kernels().front() ? 300 : 10;
            CutSequences(*recurrent_cpu(*kernels), shape, 40).expect_the_same_bits(steps);
        }
    }
}

// A wave holds 127 tokens of this shape.
TEST(DeltaRule, GivesTheSameBitsWhenAPromptTakesSeveralWaves) {
    if (std::getenv("HALFBYTE_SKIP_LARGE_CASES") != nullptr) {
        GTEST_SKIP() << "it is too large";
    }
    CutSequences(*recurrent_cpu(), {256, 256, 32, 32, true, -5}, 140).expect_the_same_bits(5);
}

TEST(DeltaRule, RefusesHeadsThatAreNotWholeBlocks) {
    const auto backend = recurrent_cpu();
    EXPECT_TRUE(fails_with([&] { CutSequences(*backend, {1, 1, 32, 48}, 4); },
                           {"multiples of 32", "have 48"}));
}

}  // namespace
}  // namespace halfbyte
