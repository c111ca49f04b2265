// What a start makes of a kernel that fails its self-check.

#include <gtest/gtest.h>

#include "device/gpu/self_check.h"
#include "device/gpu/stand_in.h"
#include "support/errors.h"
#include "toolkit/selftest/selftest.h"

namespace halfbyte::gpu {
namespace {

class AWrongKernel : public WithStandIn {
protected:
    static std::unique_ptr<GpuBackend> open_gpu() {
        return std::make_unique<GpuBackend>(open(Vendor::hip));
    }

    static std::unique_ptr<GpuBackend> start_with(const std::vector<OpCase>& cases) {
        return open_after_self_check([] { return open_gpu(); }, cases);
    }

    static std::vector<OpCase> cases_named(std::string_view name) {
        std::vector<OpCase> cases = op_cases();
        std::erase_if(cases, [&](const OpCase& one) { return !one.name.starts_with(name); });
        cases.resize(1);
        return cases;
    }

    /// With the results of all rows, in each variant that a tuning table could name.
    static std::vector<std::vector<float>> run_every_variant(GpuBackend& backend,
                                                             const OpCase& op_case) {
        backend.reserve(kCaseLimits);
        std::vector<std::vector<float>> results;
        for (int variant = 0, most = 1; variant < most; ++variant) {
            backend.choices().on_find = [&](const OpShape& shape, int rows) {
                const int variants = static_cast<int>(backend.variants(shape, rows).size());
                backend.choices().set(shape, bucket_of(rows), variant % variants);
                most = std::max(most, variants);
            };
            results.push_back(op_case.prepare(backend)(0, op_case.rows));
        }
        backend.choices().on_find = nullptr;
        return results;
    }

    static std::vector<Kernel> products_launched_by(GpuBackend& backend) {
        std::vector<Kernel> kernels;
        for (std::size_t index = 0; index < kKernels.size(); ++index) {
            const auto kernel = static_cast<Kernel>(index);
            if (backend.device().counts().kernels[index] &&
                traits_of(stand_in.chip, kernel).tile.reader != Reader::none) {
                kernels.push_back(kernel);
            }
        }
        return kernels;
    }

    static std::string name_of(Kernel kernel) { return std::string(signature_of(kernel).name); }

    /// The one with the fewest outputs, whose work any other tile can take.
    static Kernel narrowest_of(const std::vector<Kernel>& kernels) {
        return std::ranges::min(
            kernels, {}, [](Kernel one) { return traits_of(stand_in.chip, one).tile.outputs; });
    }
};

TEST_F(AWrongKernel, OfAProductIsReplacedLoudlyWithTheSameBits) {
    for (const char* name : {"linear BF16", "feed-forward of 5 experts from BF16"}) {
        const std::vector<OpCase> cases = cases_named(name);
        stand_in.broken.reset();
        std::unique_ptr<GpuBackend> backend = open_gpu();
        const std::vector<float> wanted = run_every_variant(*backend, cases[0]).front();
        std::vector<Kernel> sound = products_launched_by(*backend);
        backend.reset();

        stand_in.broken = narrowest_of(sound);
        std::erase(sound, *stand_in.broken);
        testing::internal::CaptureStderr();
        backend = start_with(cases);
        const std::string log = testing::internal::GetCapturedStderr();
        EXPECT_TRUE(mentions(log, {"kernel " + name_of(*stand_in.broken) + " is WRONG",
                                   name_of(sound.front()), "replaces it", name}));
        EXPECT_EQ(log.find("WRONG"), log.rfind("WRONG")) << "no other is blamed";

        for (const std::vector<float>& results : run_every_variant(*backend, cases[0])) {
            EXPECT_EQ(results, wanted);
        }
        EXPECT_EQ(products_launched_by(*backend), sound);
        backend.reset();

        Selftest selftest({.open = [](std::size_t*) { return open_gpu(); }});
        EXPECT_TRUE(
            mentions(selftest.run(cases[0]).failure.value_or(""), {name_of(*stand_in.broken)}));
    }
}

TEST_F(AWrongKernel, IsRefusedIfNoTileOfItsReaderIsSound) {
    stand_in.on_kernel = [](const Launch& launch) {
        if (traits_of(stand_in.chip, launch.kernel).tile.reader == Reader::bf16) {
            stand_in.broken = launch.kernel;
        }
    };
    EXPECT_TRUE(fails_with([] { start_with(cases_named("linear BF16")); },
                           {"serves nothing", "bf16", "the error is"}));
}

TEST_F(AWrongKernel, OfAnotherKindIsRefusedThoughProductsRunWithIt) {
    stand_in.broken = Kernel::encode;
    EXPECT_TRUE(fails_with([] { start_with(cases_named("linear BF16")); },
                           {"serves nothing", "encode", "the error is"}));
}

TEST_F(AWrongKernel, ThatFailsOnlyOnceIsRefused) {
    stand_in.on_kernel = [launches = 0](const Launch& launch) mutable {
        const bool is_product = traits_of(stand_in.chip, launch.kernel).tile.reader != Reader::none;
        stand_in.broken =
            is_product && ++launches == 1 ? std::optional(launch.kernel) : std::nullopt;
    };
    EXPECT_TRUE(fails_with([] { start_with(cases_named("linear BF16")); },
                           {"serves nothing", "the error is"}));
}

}  // namespace
}  // namespace halfbyte::gpu
