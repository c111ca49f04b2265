#include <gtest/gtest.h>

#include <cmath>

#include "device/gpu/emulator/emulated_driver.h"
#include "device/gpu/self_check.h"
#include "support/errors.h"
#include "support/fp8_codes.h"

namespace halfbyte {
namespace {

using gpu::Chip;
using gpu::Kernel;

class GpuOps : public testing::TestWithParam<Chip> {
protected:
    static GpuBackend make(ActivationFormat activations = ActivationFormat::wide) {
        return GpuBackend(gpu::make_emulated_driver(GetParam()), activations);
    }

    static bool has_mxfp4(const OpCase& op_case) {
        return op_case.name.find("MXFP4") != std::string::npos;
    }

    static std::vector<ActivationFormat> all_activations() {
        if (has_fp4_instruction(GetParam())) {
            return {ActivationFormat::fp8, ActivationFormat::fp4, ActivationFormat::bf16};
        }
        return {ActivationFormat::bf16, ActivationFormat::fp4};
    }

    /// While working on a kernel, set HALFBYTE_CASES to a part of the names of its cases.
    static std::string wanted_names() {
        const char* part = std::getenv("HALFBYTE_CASES");
        return part == nullptr ? "" : part;
    }

    /// Only MXFP4 weights care for the choice of activations.
    static std::vector<OpCase> cases_for(ActivationFormat activations) {
        std::vector<OpCase> cases = op_cases();
        std::erase_if(cases, [&](const OpCase& op_case) {
            return op_case.large || op_case.name.find(wanted_names()) == std::string::npos ||
                   (activations != all_activations()[0] && !has_mxfp4(op_case));
        });
        return cases;
    }
};

TEST_P(GpuOps, AgreeWithTheReferenceInEveryKernel) {
    gpu::KernelSet passed;
    for (const ActivationFormat activations : all_activations()) {
        GpuBackend backend = make(activations);
        SelfCheck check(backend);
        for (const OpCase& op_case : cases_for(activations)) {
            EXPECT_EQ(check.check(op_case).failure.value_or(""), "") << backend.describe();
        }
        passed |= check.passed_kernels();
    }

    // These take a second device.
    passed.set(static_cast<std::size_t>(Kernel::peer_barrier));
    passed.set(static_cast<std::size_t>(Kernel::reduce_norm));
    passed.set(static_cast<std::size_t>(Kernel::scatter_reduce_norm));
    passed.set(static_cast<std::size_t>(Kernel::idle));
    for (std::size_t kernel = 0; wanted_names().empty() && kernel < gpu::kKernels.size();
         ++kernel) {
        EXPECT_EQ(passed[kernel], has_kernel(GetParam(), static_cast<Kernel>(kernel)))
            << gpu::kKernels[kernel].name;
    }
}

// For the build of the kernels with AddressSanitizer. All rows and one take different kernels.
TEST_P(GpuOps, StayInsideTheirMemory) {
    if (std::getenv("ASAN_OPTIONS") == nullptr) {
        GTEST_SKIP() << "ctest runs this as gpu_sanitized";
    }
    for (const ActivationFormat activations : all_activations()) {
        GpuBackend backend = make(activations);
        SelfCheck check(backend);
        for (OpCase& op_case : cases_for(activations)) {
            op_case.large = true;  // which leaves out the tilings that are not the default
            EXPECT_EQ(check.check(op_case).failure.value_or(""), "");
        }
    }
}

TEST_P(GpuOps, ReadEveryFp8CodeExactly) {
    GpuBackend backend = make();
    backend.reserve(kCaseLimits);
    expect_every_fp8_code_exactly(backend);
}

TEST_P(GpuOps, ReadMxfp4ScalesOfAnySize) {
    for (const std::uint8_t largest : {128, 129, 200}) {
        MatrixBand band = {.shape = {WeightFormat::mxfp4, 3, 32},
                           .scale_codes = {largest, 127, 90}};
        band.values.assign(48, 0x19);  // -0.5 and 0.5
        band.values[0] = band.values[16] = band.values[32] = 0x17;

        GpuBackend backend = make(ActivationFormat::bf16);
        backend.reserve(kCaseLimits);
        const Floats output = backend.allocate<float>(1, 3);
        backend.run(op::Linear{backend.constant(std::vector<float>(32, 1), 32),
                               backend.load(StoredMatrix::in_memory("scales", band)),
                               {},
                               output});
        EXPECT_EQ(backend.download(output),
                  (std::vector{6.5F * from_e8m0(largest), 6.5F, 6.5F * from_e8m0(90)}));
    }
}

// NVIDIA's layout keeps such scales only once.
TEST_P(GpuOps, ReadFp8ScalesOfBlocksOfRowsAndOfTheWholeMatrix) {
    constexpr int kRows = 48;
    constexpr int kColumns = 256;
    for (const auto& [rows, columns] : {std::pair{16, 128}, {1, kColumns}, {kRows, kColumns}}) {
        MatrixBand band = {.shape = {WeightFormat::fp8, kRows, kColumns, columns}};
        band.values.assign(kRows * kColumns, to_e4m3(1));
        std::vector<float> expected(kRows);
        for (int row = 0; row < kRows; ++row) {
            for (int block = 0; block < kColumns / columns; ++block) {
                const int scale = 1 + row / rows + 64 * block;
                band.scales.push_back(scale);
                expected[row] += band.scales.back() * columns;
            }
        }

        GpuBackend backend = make();
        backend.reserve(kCaseLimits);
        const Floats output = backend.allocate<float>(1, kRows);
        backend.run(op::Linear{backend.constant(std::vector<float>(kColumns, 1), kColumns),
                               backend.load(StoredMatrix::in_memory("blocks", band)),
                               {},
                               output});
        EXPECT_EQ(backend.download(output), expected) << rows << " x " << columns;
    }
}

TEST_P(GpuOps, CarryANanInTheActivationsToItsOwnRow) {
    MatrixBand band = {.shape = {WeightFormat::mxfp4, 1, 32}, .scale_codes = {127}};
    band.values.assign(16, 0x22);
    std::vector<float> values(64, 1);
    values[13] = kNan;

    for (const ActivationFormat activations : all_activations()) {
        GpuBackend backend = make(activations);
        backend.reserve(kCaseLimits);
        const Floats output = backend.allocate<float>(2);
        backend.run(op::Linear{backend.constant(values, 32),
                               backend.load(StoredMatrix::in_memory("ones", band)),
                               {},
                               output});
        EXPECT_TRUE(std::isnan(backend.download(output)[0]));
        EXPECT_EQ(backend.download(output)[1], 32);
    }
}

TEST_P(GpuOps, GiveTheSameBitsWhenTheWorkspaceTakesAFewRowsAtATime) {
    for (const OpCase& op_case : cases_for(all_activations()[0])) {
        const bool selects = op_case.name == "select keys bf16, 10 rows";
        if (selects || op_case.name == "linear MXFP4 37x45x160" ||
            op_case.name == "head linear BF16" || op_case.name.starts_with("sample with") ||
            op_case.name.starts_with("pass streams with 2") ||
            op_case.name.starts_with("feed-forward of 6") ||
            op_case.name.starts_with("experts by a table") ||
            op_case.name.starts_with("experts and a gated one")) {
            GpuBackend roomy = make();
            GpuBackend tight = make();
            roomy.reserve(kCaseLimits);
            tight.reserve({.context_length = 600});
            tight.device().reserve_workspace(12'000);
            EXPECT_EQ(op_case.prepare(tight)(0, op_case.rows),
                      op_case.prepare(roomy)(0, op_case.rows))
                << op_case.name;
            EXPECT_GT(tight.device().counts().launched_singly,
                      roomy.device().counts().launched_singly)
                << op_case.name;
        }
    }
}

TEST_P(GpuOps, PassStreamsInOneLaunchForFewRowsAndTwoForMore) {
    for (const OpCase& op_case : stream_cases()) {
        if (op_case.name.starts_with("pass streams with 1 part(s), then linear")) {
            GpuBackend backend = make();
            backend.reserve(kCaseLimits);
            const RunRows run = op_case.prepare(backend);
            run(0, 8);
            EXPECT_EQ(backend.launch_counts()->kernels, 1 + 1);  // and the product's
            run(0, 9);
            EXPECT_EQ(backend.launch_counts()->kernels, 2 + 2 + 1);
            return;
        }
    }
    FAIL() << "the case is missing";
}

TEST_P(GpuOps, RefuseStreamsThatAreTooWide) {
    GpuBackend backend = make();
    backend.reserve(kCaseLimits);
    const Floats row = backend.allocate<float>(1, 8224);
    EXPECT_TRUE(fails_with([&] { backend.run(op::WriteStreams{.update = row, .streams = row}); },
                           {"8192 values in a stream", "8224"}));
}

TEST_P(GpuOps, GiveAGuestTheBitsOfALaunchOfItsOwn) {
    gpu::KernelSet hosts;
    for (std::size_t kernel = 0; kernel < hosts.size(); ++kernel) {
        hosts[kernel] = traits_of(GetParam(), static_cast<Kernel>(kernel)).tile.takes_guest;
    }
    for (const OpCase& op_case : cases_for(all_activations()[0])) {
        if (op_case.name.find("beside BF16") == std::string::npos) {
            continue;
        }
        GpuBackend together = make();
        GpuBackend apart = make();
        together.reserve(kCaseLimits);
        apart.reserve(kCaseLimits);
        apart.multiplier().bar(hosts);
        EXPECT_EQ(op_case.prepare(together)(0, op_case.rows),
                  op_case.prepare(apart)(0, op_case.rows))
            << op_case.name;
        EXPECT_EQ(together.launch_counts()->kernels < apart.launch_counts()->kernels,
                  GetParam() != Chip::gfx942 && op_case.name.find("INT4") == std::string::npos)
            << op_case.name;
    }
}

TEST_P(GpuOps, MultiplyASharedExpertsGateInTheRoutersLaunch) {
    const auto launches_of = [](std::string_view name) {
        GpuBackend backend = make();
        backend.reserve(kCaseLimits);
        for (const OpCase& op_case : expert_cases()) {
            if (op_case.name.starts_with(name)) {
                op_case.prepare(backend)(0, 1);
            }
        }
        return backend.launch_counts()->kernels;
    };
    // The router, gate and up, down, and the sum.
    EXPECT_EQ(launches_of("experts and a gated one, of many rows"), 4);
    EXPECT_EQ(launches_of("experts and one with a quantized gate"), 5);
}

INSTANTIATE_TEST_SUITE_P(Emulated, GpuOps, testing::ValuesIn(gpu::kChips),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace halfbyte
