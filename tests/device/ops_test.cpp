#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <map>

#include "device/check/op_cases.h"
#include "device/cpu/cpu_backend.h"
#include "device/emulation/kernels_under_test.h"
#include "device/reference/reference_backend.h"
#include "support/errors.h"
#include "support/fp8_codes.h"

namespace halfbyte {
namespace {

std::unique_ptr<Backend> cpu(const Kernels& kernels, int threads) {
    auto backend = make_cpu_backend(kernels, threads);
    backend->reserve(kCaseLimits);
    return backend;
}

const std::vector<float>& reference_results(const OpCase& op_case) {
    static std::map<std::string, std::vector<float>> known;
    if (!known.contains(op_case.name)) {
        known[op_case.name] = op_case.prepare(*make_reference_backend())(0, op_case.rows);
    }
    return known[op_case.name];
}

class CpuOps : public testing::TestWithParam<const Kernels*> {
protected:
    static std::vector<OpCase> cases() {
        std::vector<OpCase> all = op_cases();
        if (GetParam() != usable_kernels().front() || std::getenv("HALFBYTE_SKIP_LARGE_CASES")) {
            std::erase_if(all, [](const OpCase& op_case) { return op_case.large; });
        }
        return all;
    }
};

TEST_P(CpuOps, AgreeWithTheReference) {
    for (const OpCase& op_case : cases()) {
        const auto results = op_case.prepare(*cpu(*GetParam(), 2))(0, op_case.rows);
        EXPECT_LE(relative_error(results, reference_results(op_case)), op_case.tolerance)
            << op_case.name;
    }
}

TEST_P(CpuOps, GiveARowTheSameBitsInAnyCompanyAndOnAnyThreads) {
    for (const OpCase& op_case : cases()) {
        const auto together = op_case.prepare(*cpu(*GetParam(), 1))(0, op_case.rows);

        const auto backend = cpu(*GetParam(), 5);
        const RunRows run = op_case.prepare(*backend);
        std::vector<float> apart;
        for (int first = 0, count = 1; first < op_case.rows; first += count++) {
            const auto results = run(first, std::min(count, op_case.rows - first));
            apart.insert(apart.end(), results.begin(), results.end());
        }

        ASSERT_EQ(apart.size(), together.size());
        EXPECT_EQ(std::memcmp(apart.data(), together.data(), apart.size() * sizeof(float)), 0)
            << op_case.name;
    }
}

TEST_P(CpuOps, GiveTheSameBitsInEveryVariant) {
    for (const OpCase& op_case : cases()) {
        const auto backend = cpu(*GetParam(), 2);
        std::vector<OpShape> shapes;
        backend->choices().on_untuned = [&](const OpShape& shape) { shapes.push_back(shape); };
        const RunRows run = op_case.prepare(*backend);
        if (op_case.large) {
            continue;
        }
        const auto usual = run(0, op_case.rows);

        for (const OpShape& shape : shapes) {
            for (int i = 1; i < std::ssize(backend->variants(shape, op_case.rows)); ++i) {
                backend->choices().set(shape, bucket_of(op_case.rows), i);
                EXPECT_EQ(run(0, op_case.rows), usual) << op_case.name;
            }
        }
    }
}

TEST_P(CpuOps, ReadEveryFp8CodeExactly) {
    expect_every_fp8_code_exactly(*cpu(*GetParam(), 1));
}

TEST_P(CpuOps, MultiplyFp8ExactlyForAnyRowsAndScales) {
    constexpr int kColumns = 224;  // three scales and a half
    constexpr int kCodes = 254;
    MatrixBand band = {.shape = {WeightFormat::fp8, kCodes, kColumns, 64}};
    band.values.resize(kCodes * kColumns);
    std::vector<float> weights;
    for (int output = 0; output < kCodes; ++output) {
        const int code = output + output / 127;  // past the NaN
        const int column = output % kColumns;
        band.values[output * kColumns + column] = code;
        band.scales.insert(band.scales.end(), {1, 2, 3, 4});
        const int scale = 1 + column / 64;
        weights.push_back(from_e4m3(code) * static_cast<float>(scale));
    }
    const auto backend = cpu(*GetParam(), 1);
    const Matrix* matrix = backend->load(StoredMatrix::in_memory("codes", band));

    std::vector<float> inputs;
    std::vector<float> expected;
    for (const float size : {0x1p24F, 0x1p-60F, -1.0F, 0.5F}) {
        for (int column = 0; column < kColumns; ++column) {
            inputs.push_back(size * static_cast<float>(1 + column));
        }
        for (int output = 0; output < kCodes; ++output) {
            expected.push_back(weights[output] *
                               inputs[inputs.size() - kColumns + output % kColumns]);
        }

        const Floats products = backend->allocate<float>(std::ssize(inputs) / kColumns, kCodes);
        backend->run(op::Linear{backend->constant(inputs, kColumns), matrix, {}, products});
        EXPECT_EQ(backend->download(products), expected) << products.rows << " rows";
    }
}

TEST_P(CpuOps, CarryANanInTheActivationsToTheResult) {
    const auto backend = cpu(*GetParam(), 1);
    MatrixBand band = {.shape = {WeightFormat::mxfp4, 1, 32}, .scale_codes = {127}};
    band.values.assign(16, 0x22);
    const Matrix* matrix = backend->load(StoredMatrix::in_memory("ones", band));
    std::vector<float> values(32, 1);
    values[13] = std::nanf("");

    const Floats output = backend->allocate<float>(1);
    backend->run(op::Linear{backend->constant(values, 32), matrix, {}, output});
    EXPECT_TRUE(std::isnan(backend->download(output)[0]));
}

TEST_P(CpuOps, FlagLogitsThatAreNotFinite) {
    std::vector<float> logits(37, 1);
    EXPECT_EQ(GetParam()->logits.largest(logits.data(), 37), 1);
    for (const float fault : {NAN, INFINITY, -INFINITY}) {
        for (const int place : {0, 17, 36}) {
            logits[place] = fault;
            EXPECT_TRUE(std::isnan(GetParam()->logits.largest(logits.data(), 37)));
            logits[place] = 1;
        }
    }
}

INSTANTIATE_TEST_SUITE_P(Kernels, CpuOps, testing::ValuesIn(kernels_under_test()),
                         [](const auto& info) {
                             std::string name = info.param->name;
                             std::ranges::replace(name, '-', '_');
                             return name;
                         });

TEST(FindKernels, TakesTheFastestByDefaultAndRefusesWhatCannotRun) {
    EXPECT_EQ(&find_kernels("auto"), usable_kernels().front());
    const Kernels* baseline = usable_kernels().back();
    EXPECT_EQ(&find_kernels(baseline->name), baseline);
    EXPECT_TRUE(fails_with([] { find_kernels("altivec"); }, {"'altivec'", baseline->name}));
}

}  // namespace
}  // namespace halfbyte
