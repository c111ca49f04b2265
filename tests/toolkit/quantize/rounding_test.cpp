// The arithmetic, against plain searches in double precision.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "base/numbers.h"
#include "checkpoint/encode/convert.h"
#include "support/errors.h"
#include "toolkit/quantize/error_feedback.h"
#include "toolkit/quantize/helpers.h"

namespace halfbyte {
namespace {

using enum WeightFormat;

/// Blocks of any size from 2^-20 to 2^20, some with an outlier and some with a lone large value.
std::vector<float> varied_weights(int blocks) {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    std::vector<float> values;
    for (int block = 0; block < blocks; ++block) {
        const float size = std::exp2(static_cast<float>(random() % 4000) / 100 - 20);
        for (int i = 0; i < kMxBlock; ++i) {
            values.push_back(normal(random) * size *
                             (i == 5 ? static_cast<float>(1 + block % 9) : 1));
        }
    }
    return values;
}

double block_error(const std::vector<float>& left, const std::vector<float>& right,
                   std::size_t first) {
    double error = 0;
    for (std::size_t i = first; i < first + kMxBlock; ++i) {
        error += std::pow(static_cast<double>(left[i]) - right[i], 2);
    }
    return error;
}

double least_possible_error(std::span<const float> block) {
    const int exponent = std::ilogb(std::max(std::ranges::max(block), -std::ranges::min(block)));
    double least = INFINITY;
    for (int power = exponent - 6; power <= exponent + 2; ++power) {
        double error = 0;
        for (const double value : block) {
            double nearest = INFINITY;
            for (const double grid : {0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0}) {
                nearest = std::min(nearest, std::abs(std::abs(value) - std::ldexp(grid, power)));
            }
            error += nearest * nearest;
        }
        least = std::min(least, error);
    }
    return least;
}

TEST(Search, FindsTheBestScaleOfEveryBlockAndIsNeverWorseThanRtn) {
    const std::vector<float> weights = varied_weights(1000);
    const auto rtn = decode_all(converted(matrix_of(weights, 160), mxfp4, ScaleRule::even));
    const auto search =
        decode_all(converted(matrix_of(weights, 160), mxfp4, ScaleRule::least_error));

    int improved = 0;
    for (std::size_t first = 0; first < weights.size(); first += kMxBlock) {
        const double error = block_error(weights, search, first);
        ASSERT_LE(error, block_error(weights, rtn, first));
        ASSERT_LE(error,
                  least_possible_error(std::span(weights).subspan(first, kMxBlock)) * 1.0001);
        improved += error < block_error(weights, rtn, first) ? 1 : 0;
    }
    EXPECT_GT(improved, 20);
}

TEST(Encoders, GiveTheSameBytesOnEveryInstructionSet) {
    const Checkpoint edge_cases(kQuantized / "edge-cases");
    const std::vector<StoredMatrix> sources = {
        matrix_of(varied_weights(1000), 160),
        edge_cases.matrix("model.layers.0.mlp.gate_proj", 96, 64),
        edge_cases.matrix("model.layers.0.mlp.up_proj", 96, 64),
        Checkpoint(kModels / "glm-fp8").matrix("model.layers.0.mlp.down_proj", 64, 256),
        Checkpoint(kModels / "llama").matrix("model.embed_tokens", 384, 96),
    };
    for (const StoredMatrix& source : sources) {
        // The expected bytes come from the plain decoder's values.
        const MatrixBand plain = matrix_of(decode_all(source), source.shape.columns).read_all();
        const MatrixBand stored = source.read_all();
        for (const WeightFormat format : {mxfp4, int8, fp8, bf16}) {
            for (const ScaleRule rule : {ScaleRule::even, ScaleRule::least_error}) {
                MatrixBand expected;
                expected.resize(in_format(source.shape, format), source.shape.rows);
                MatrixBand got = expected;
                usable_encoders().back().encode(plain, rule, expected);
                for (const Encoder& encoder : usable_encoders()) {
                    encoder.encode(stored, rule, got);
                    EXPECT_TRUE(got.values == expected.values && got.scales == expected.scales &&
                                got.scale_codes == expected.scale_codes)
                        << encoder.name << " " << source.name << " to " << name_of(format);
                }
            }
        }
    }
}

TEST(Encoders, Int8IsWithinHalfAStepOfEachBlock) {
    std::vector<float> weights = varied_weights(100);
    std::fill_n(weights.begin(), kMxBlock, 0);
    const auto rounded = decode_all(converted(matrix_of(weights, 160), int8, ScaleRule::even));
    for (std::size_t i = 0; i < weights.size(); ++i) {
        const auto block = std::span(weights).subspan(i - i % kMxBlock, kMxBlock);
        const float largest = std::max(std::ranges::max(block), -std::ranges::min(block));
        ASSERT_LE(std::abs(rounded[i] - weights[i]), largest / 254 * 1.01F) << i;
    }
}

TEST(Encoders, NameThePlaceOfANanOrAnInfinity) {
    std::vector<float> weights(3 * 64UL, 1);
    weights[2 * 64 + 37] = kNan;
    EXPECT_TRUE(fails_with(
        [&] {
            converted(matrix_of(weights, 64), mxfp4, ScaleRule::even).slice_rows(1, 2).read_all();
        },
        {"m.weight holds NaN at row 2, column 37"}));
    weights[63] = -kInfinity;
    EXPECT_TRUE(fails_with([&] { checked(matrix_of(weights, 64)).read_all(); },
                           {"m.weight holds infinity at row 0, column 63"}));
}

class ErrorFeedback : public testing::Test {
protected:
    static constexpr int kColumns = 224;
    static constexpr int kRows = 70;

    /// Each is a mix of a few common directions, and a little noise.
    std::vector<float> correlated_inputs(int count) {
        std::vector<float> inputs = normals(count * kColumns, 0.3F);
        for (std::size_t i = 0; i < inputs.size(); i += kColumns) {
            const std::vector<float> mix = normals(8, 1);
            for (std::size_t j = 0; j < directions.size(); ++j) {
                inputs[i + j % kColumns] += mix[j / kColumns] * directions[j];
            }
        }
        return inputs;
    }

    std::vector<float> normals(int count, float deviation) {
        std::vector<float> values(count);
        std::ranges::generate(values,
                              [&] { return std::normal_distribution(0.0F, deviation)(random); });
        return values;
    }

    std::vector<float> calibrated(const std::vector<float>& inputs, const Kernels& kernels,
                                  int threads = 1) const {
        ThreadPool pool(threads);
        Hessian hessian(kColumns, {kernels, pool});
        hessian.add(inputs, std::vector<float>(inputs.size() / kColumns, 1));
        const ErrorModel model = std::move(hessian).into_error_model();
        return decode_all(with_error_feedback(matrix_of(weights, kColumns), model, kernels));
    }

    double output_error(const std::vector<float>& rounded, const std::vector<float>& inputs) const {
        double error = 0;
        for (std::size_t input = 0; input < inputs.size(); input += kColumns) {
            for (std::size_t row = 0; row < weights.size(); row += kColumns) {
                double difference = 0;
                for (int i = 0; i < kColumns; ++i) {
                    difference += (weights[row + i] - rounded[row + i]) * inputs[input + i];
                }
                error += difference * difference;
            }
        }
        return error;
    }

    std::mt19937 random{2};
    const std::vector<float> directions = normals(8 * kColumns, 1);
    const std::vector<float> weights = normals(kRows * kColumns, 0.02F);
    const std::vector<float> searched =
        decode_all(converted(matrix_of(weights, kColumns), mxfp4, ScaleRule::least_error));
};

TEST_F(ErrorFeedback, CutsTheErrorOnUnseenInputsWithAnyKernelsAndThreads) {
    const std::vector<float> seen = correlated_inputs(500);
    const std::vector<float> unseen = correlated_inputs(40);
    for (const Kernels* kernels : usable_kernels()) {
        const std::vector<float> rounded = calibrated(seen, *kernels);
        EXPECT_LT(output_error(rounded, unseen), 0.15 * output_error(searched, unseen))
            << kernels->name;
        EXPECT_EQ(rounded, calibrated(seen, *kernels, 3)) << kernels->name;
    }
}

TEST_F(ErrorFeedback, DoesLittleHarmWhenTheFewInputsSeenAreOnlyNoise) {
    const std::vector<float> rounded = calibrated(normals(40 * kColumns, 1), find_kernels("auto"));
    const std::vector<float> unseen = normals(100 * kColumns, 1);
    EXPECT_LT(output_error(rounded, unseen), 1.2 * output_error(searched, unseen));
}

TEST_F(ErrorFeedback, IsTheSearchWhereEveryInputIsZero) {
    const std::vector<float> rounded =
        calibrated(std::vector<float>(64UL * kColumns), find_kernels("auto"));
    EXPECT_EQ(rounded, searched);
}

}  // namespace
}  // namespace halfbyte
