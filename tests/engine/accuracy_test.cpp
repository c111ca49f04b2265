// Every fixture checkpoint against the float32 results of transformers.

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "device/cpu/cpu_backend.h"
#include "device/emulation/kernels_under_test.h"
#include "device/reference/reference_backend.h"
#include "engine/expected.h"
#include "engine/loaded_model.h"

namespace halfbyte {
namespace {

class Accuracy : public testing::TestWithParam<std::string> {
protected:
    /// Over the prompts that keep clear of ties in the router and the indexer.
    double mean_error(const Kernels& kernels, CacheFormat cache) const {
        LoadedModel model(folder, make_cpu_backend(kernels, 1),
                          {.cache_format = cache, .chunk_size = 50, .max_running = 1});
        std::vector<float> errors;
        for (const Expected& expected : cases) {
            if (expected.name.starts_with("wide")) {
                add_errors(expected, model.run(scoring_request(expected, 1)), errors);
            }
        }
        const double mean = std::reduce(errors.begin(), errors.end(), 0.0) / errors.size();
        fmt::print("{}, {} cache: mean error {:.4f}\n", kernels.name, name_of(cache), mean);
        return mean;
    }

    const std::filesystem::path folder = kFixtureModels / GetParam();
    const std::vector<Expected> cases = read_expected(folder);
};

TEST_P(Accuracy, ReferenceIsWithinAThousandth) {
    for (const int chunk_size : {7, 512}) {
        LoadedModel model(folder, make_reference_backend(),
                          {.chunk_size = chunk_size, .max_running = 1});
        std::vector<float> errors;
        for (const Expected& expected : cases) {
            const Update result = model.run(scoring_request(expected, expected.greedy_ids.size()));
            add_errors(expected, result, errors);
            for (std::size_t i = 0; i < expected.greedy_ids.size(); ++i) {
                ASSERT_EQ(result.tokens.at(i).id, expected.greedy_ids[i]) << expected.name;
                errors.push_back(std::abs(result.tokens[i].logprob - expected.greedy_logprobs[i]));
            }
        }
        fmt::print("reference: largest error {:.6f}\n", std::ranges::max(errors));
        EXPECT_LT(std::ranges::max(errors), 1e-3);
    }
}

TEST_P(Accuracy, CpuIsWithinItsMeanBounds) {
    for (const Kernels* kernels : kernels_under_test()) {
        EXPECT_LT(mean_error(*kernels, CacheFormat::bf16), 0.08) << kernels->name;
        EXPECT_LT(mean_error(*kernels, CacheFormat::fp8_e4m3), 0.17) << kernels->name;
    }
}

std::vector<std::string> fixture_names() {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(kFixtureModels)) {
        if (entry.is_directory()) {
            names.push_back(entry.path().filename());
        }
    }
    std::ranges::sort(names);
    return names;
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Accuracy, testing::ValuesIn(fixture_names()),
                         [](const auto& info) {
                             std::string name = info.param;
                             std::ranges::replace(name, '-', '_');
                             return name;
                         });

}  // namespace
}  // namespace halfbyte
