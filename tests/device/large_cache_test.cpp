#include <gtest/gtest.h>

#include "device/check/case_inputs.h"
#include "device/cpu/cpu_backend.h"
#include "device/emulation/kernels_under_test.h"
#include "device/reference/reference_backend.h"

namespace halfbyte {
namespace {

/// Stores, selects and attends in a page beyond 4 GiB. Only the memory that it touches is resident.
void expect_far_page_to_work(Backend& backend) {
    constexpr int kTokens = 16;
    constexpr int kWidth = 64;
    constexpr int kFarPage = (1 << 21) + 1;
    const CacheShape shape = {CacheFormat::bf16, 1, kWidth};
    const Cache cache = {backend.allocate_bytes(shape.token_bytes() * kTokens * (kFarPage + 1)),
                         shape};
    backend.reserve({kTokens, kTokens, 1, kWidth});

    CaseInputs inputs(backend);
    std::vector<std::int32_t> positions(kTokens);
    std::iota(positions.begin(), positions.end(), 0);
    const auto in_page = [&](std::int32_t page) {
        return Batch{backend.constant(positions, 1),
                     backend.constant(std::vector<std::int32_t>(kTokens), 1),
                     backend.constant(std::vector{page}, 1), kTokens};
    };
    const Floats keys = inputs.floats(kTokens, kWidth);
    backend.run(op::Store{in_page(0), keys, cache});
    backend.run(op::Store{in_page(kFarPage), keys, cache});
    // An offset of 32 bits would have wrapped round to this page.
    backend.run(op::Store{in_page(1), inputs.floats(kTokens, kWidth), cache});

    const Floats queries = inputs.floats(kTokens, kWidth);
    const Floats head_weights = inputs.floats(kTokens, 1);
    const auto attend = [&](std::int32_t page) {
        const Ints selected = backend.allocate<std::int32_t>(kTokens, 4);
        const Floats output = backend.allocate<float>(kTokens, kWidth);
        backend.run(op::SelectKeys{in_page(page), queries, head_weights, cache, selected});
        backend.run(op::Attend{in_page(page), queries, {&cache, 1}, cache, selected, 1, output});
        return backend.download(output);
    };
    EXPECT_EQ(attend(kFarPage), attend(0)) << backend.describe();
    EXPECT_NE(attend(1), attend(0));
}

TEST(LargeCache, OffsetsHaveSixtyFourBits) {
    expect_far_page_to_work(*make_reference_backend());
    for (const Kernels* kernels : kernels_under_test()) {
        expect_far_page_to_work(*make_cpu_backend(*kernels, 1));
    }
}

}  // namespace
}  // namespace halfbyte
