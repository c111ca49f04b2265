#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "checkpoint/made_up_tensors.h"
#include "support/errors.h"

namespace halfbyte {
namespace {

using testing::ElementsAre;

/// 1, 2, 3 and so on.
Bytes counting(int count) {
    std::vector<float> values(count);
    std::iota(values.begin(), values.end(), 1.0F);
    return bytes_of(values);
}

TEST(StackedExperts, AreReadAsSingleOnes) {
    for (const auto& [gate_up, down] :
         {std::pair("m.experts.gate_up_proj", "m.experts.down_proj"),
          std::pair("m.input_linear.weight", "m.output_linear.weight")}) {
        const Checkpoint checkpoint = checkpoint_of(
            {tensor(gate_up, "F32", {3, 4, 5}, counting(60)),
             tensor(down, "F32", {3, 5, 2}, counting(30))},
            fmt::format(R"({{"exclude": ["{}", "m.experts.2.up_proj", "m.experts.3"]}})", down));
        EXPECT_EQ(checkpoint.tensors().size(), 9);
        EXPECT_EQ(checkpoint.total_bytes(), 90 * sizeof(float));
        EXPECT_THAT(checkpoint.dead_exclude_patterns(), ElementsAre("m.experts.3"));

        const auto expect_from = [&](const char* module, int rows, int columns, int first) {
            std::vector<float> last_row(columns);
            checkpoint.matrix(module, rows, columns).read_all().decode_row(rows - 1, last_row);
            EXPECT_EQ(last_row.front(), first + (rows - 1) * columns) << module;
        };
        expect_from("m.experts.0.gate_proj", 2, 5, 1);
        expect_from("m.experts.0.up_proj", 2, 5, 11);
        expect_from("m.experts.2.up_proj", 2, 5, 51);
        expect_from("m.experts.1.down_proj", 5, 2, 11);
        EXPECT_TRUE(fails_with([&] { checkpoint.matrix("m.experts.1.down_proj", 5, 4); },
                               {"m.experts.1.down_proj.weight (part of", down, "[5, 2]"}));
    }
}

TEST(StackedExperts, KeepTheirOwnScales) {
    const auto last_value = [](const MadeUpTensor& weight, const MadeUpTensor& scales) {
        std::vector<float> row(32);
        checkpoint_of({weight, scales})
            .matrix("m.experts.1.up_proj", 128, 32)
            .read_all()
            .decode_row(127, row);
        return row.back();
    };
    const MadeUpTensor fp8_ones = tensor("m.experts.gate_up_proj", "F8_E4M3", {3, 256, 32}, {0x38});
    const auto scales = [](const std::string& suffix, const TensorShape& shape) {
        return tensor("m.experts.gate_up_proj" + suffix, "F32", shape, counting(768));
    };
    EXPECT_EQ(last_value(fp8_ones, scales("_scale_inv", {3, 2, 1})), 4);
    EXPECT_EQ(last_value(fp8_ones, scales("_scale", {3, 256, 1})), 512);
    EXPECT_EQ(last_value(fp8_ones, scales("_scale", {3, 256})), 512);
    EXPECT_EQ(last_value(fp8_ones, scales("_scale", {3})), 2);
    EXPECT_EQ(last_value(fp8_ones, scales("_scale", {1})), 1);
    EXPECT_EQ(last_value(fp8_ones, scales("_scale", {})), 1);

    Bytes exponents(768, 127);
    exponents[511] = 130;
    EXPECT_EQ(last_value(tensor("m.input_linear.weight", "U8", {3, 256, 16}, {0x22}),
                         tensor("m.input_linear.weight_scale", "U8", {3, 256, 1}, exponents)),
              8);
}

TEST(StackedExperts, ThatCannotBeCutAreRefused) {
    const std::string stack = "m.experts.gate_up_proj";
    const std::vector<std::pair<std::vector<MadeUpTensor>, std::string>> cases = {
        {{tensor(stack, "BF16", {64, 32})}, "has shape [64, 32], but a stack"},
        {{tensor(stack, "BF16", {2, 63, 32})}, "gate rows + up rows"},
        {{tensor(stack, "BF16", {0, 64, 32})}, "has shape [0, 64, 32]"},
        {{tensor(stack, "F4", {2, 2, 1})}, "whole bytes"},
        {{tensor(stack, "U8", {1 << 21, 2, 1})}, "past the limit"},
        {{tensor(stack, "F8_E4M3", {2, 192, 32}), tensor(stack + "_scale_inv", "F32", {2, 2, 1})},
         "does not divide between"},
        {{tensor(stack, "F8_E4M3", {2, 256, 32}), tensor(stack + "_scale", "F32", {3, 2, 1})},
         "its weight holds 2 experts"},
        {{tensor(stack + "_scale", "F32", {2})}, "has no weight"},
        {{tensor(stack, "BF16", {2, 64, 32}),
          tensor("m.experts.1.up_proj.weight", "BF16", {32, 32})},
         "m.experts.1.up_proj.weight is stored twice"},
    };
    for (const auto& each : cases) {
        EXPECT_TRUE(fails_with([&] { checkpoint_of(each.first); }, {stack, each.second}));
    }
}

Checkpoint gpt_oss_of(const std::vector<MadeUpTensor>& tensors) {
    return checkpoint_of(tensors, "null", "gpt_oss");
}

std::vector<float> row_of(const Checkpoint& checkpoint, const std::string& module, int row) {
    const MatrixShape shape = checkpoint.matrix_layout(module).shape;
    std::vector<float> values(shape.columns);
    checkpoint.matrix(module, shape.rows, shape.columns)
        .slice_rows(row, shape.rows - row)
        .read_all()
        .decode_row(0, values);
    return values;
}

TEST(InterleavedExperts, AlternateGateAndUpRowsInOpenAisStacksAndInQuarksSingles) {
    // Row r of 12 has the code r % 8 in its even columns, and the scales 2^r and 2^(r + 1).
    Bytes codes;
    Bytes exponents;
    for (int row = 0; row < 12; ++row) {
        codes.insert(codes.end(), 32, row % 8);
        exponents.push_back(127 + row);
        exponents.push_back(128 + row);
    }
    const Bytes biases = counting(12);
    const auto second_half = [](const Bytes& all) {
        return Bytes(all.begin() + std::ssize(all) / 2, all.end());
    };
    const Checkpoint stacks = gpt_oss_of({
        tensor("m.experts.gate_up_proj_blocks", "U8", {2, 6, 2, 16}, codes),
        tensor("m.experts.gate_up_proj_scales", "U8", {2, 6, 2}, exponents),
        tensor("m.experts.gate_up_proj_bias", "F32", {2, 6}, biases),
        tensor("m.experts.down_proj_blocks", "U8", {2, 6, 2, 16}, codes),
        tensor("m.experts.down_proj_scales", "U8", {2, 6, 2}, exponents),
        tensor("m.experts.down_proj_bias", "F32", {2, 6}, biases),
    });
    const Checkpoint singles = gpt_oss_of({
        tensor("m.experts.1.gate_up_proj.weight", "U8", {6, 32}, second_half(codes)),
        tensor("m.experts.1.gate_up_proj.weight_scale", "U8", {6, 2}, second_half(exponents)),
        tensor("m.experts.1.gate_up_proj.bias", "F32", {6}, second_half(biases)),
        tensor("m.experts.1.gate_up_proj.input_scale", "F32", {}),
        tensor("m.experts.1.down_proj.weight", "U8", {6, 32}, second_half(codes)),
        tensor("m.experts.1.down_proj.weight_scale", "U8", {6, 2}, second_half(exponents)),
        tensor("m.experts.1.down_proj.bias", "F32", {6}, second_half(biases)),
    });

    for (const Checkpoint* checkpoint : {&stacks, &singles}) {
        EXPECT_EQ(row_of(*checkpoint, "m.experts.1.gate_proj", 0).at(0), 4 * 64);
        EXPECT_EQ(row_of(*checkpoint, "m.experts.1.gate_proj", 2).at(62), 1 * 2048);
        EXPECT_EQ(row_of(*checkpoint, "m.experts.1.up_proj", 1).at(0), 0.5 * 512);
        EXPECT_EQ(row_of(*checkpoint, "m.experts.1.up_proj", 2).at(62), 1.5 * 4096);
        EXPECT_EQ(row_of(*checkpoint, "m.experts.1.down_proj", 1).at(0), 6 * 128);
        EXPECT_THAT(checkpoint->vector("m.experts.1.gate_proj.bias", 3), ElementsAre(7, 9, 11));
        EXPECT_THAT(checkpoint->vector("m.experts.1.up_proj.bias", 3), ElementsAre(8, 10, 12));
        EXPECT_EQ(checkpoint->vector("m.experts.1.down_proj.bias", 6).back(), 12);
    }
}

TEST(InterleavedExperts, AreTransposedInUnquantizedStacksThoughTheirShapeIsQwensToo) {
    const std::vector<MadeUpTensor> tensors = {
        tensor("m.experts.gate_up_proj", "F32", {2, 3, 6}, counting(36)),
        tensor("m.experts.down_proj", "BF16", {2, 2, 2},
               bytes_of<std::uint16_t>({0, 0, 0, 0, 0x3F80, 0x4000, 0x4040, 0x4080})),
    };
    const Checkpoint checkpoint = gpt_oss_of(tensors);
    EXPECT_THAT(row_of(checkpoint, "m.experts.0.gate_proj", 0), ElementsAre(1, 7, 13));
    EXPECT_THAT(row_of(checkpoint, "m.experts.1.up_proj", 1), ElementsAre(22, 28, 34));
    EXPECT_THAT(row_of(checkpoint, "m.experts.1.down_proj", 0), ElementsAre(1, 3));
    EXPECT_THAT(row_of(checkpoint_of({tensors[1]}), "m.experts.1.down_proj", 0), ElementsAre(1, 2));

    // A copy's pieces start and end anywhere.
    EXPECT_THAT(read_floats(*checkpoint.find("m.experts.1.up_proj.weight"), 2, 5),
                ElementsAre(32, 22, 28, 34, 24));
}

TEST(StackedExperts, DoNotCopyALongNameOrShapeForEachExpert) {
    const std::string stack = "m.experts.gate_up_proj";
    const std::string long_name = std::string(100'000, 'm') + stack;
    EXPECT_TRUE(fails_with([&] { checkpoint_of({tensor(long_name, "U8", {100, 2, 1})}); },
                           {"more than 256 bytes"}));
    EXPECT_TRUE(fails_with([&] { gpt_oss_of({tensor(long_name + "_bias", "U8", {100, 2})}); },
                           {"more than 256 bytes"}));

    TensorShape long_shape(100, 1);
    long_shape[0] = 2;
    EXPECT_TRUE(fails_with(
        [&] {
            checkpoint_of({tensor(stack, "F8_E4M3", {2, 64, 32}),
                           tensor(stack + "_scale", "F32", long_shape)});
        },
        {"more than 256 bytes"}));
}

TEST(InterleavedExperts, ThatCannotBeCutAreRefused) {
    const std::string stack = "m.experts.gate_up_proj";
    const std::string single = "m.experts.0.gate_up_proj.weight";
    const std::vector<std::pair<std::vector<MadeUpTensor>, std::string>> cases = {
        {{tensor(stack + "_blocks", "U8", {2, 4, 32})}, "is [experts, rows, columns / 32, 16]"},
        {{tensor(stack + "_bias", "F32", {2, 5})}, "no whole pairs"},
        {{tensor(stack + "_bias", "U8", {1 << 21, 2})}, "past the limit"},
        {{tensor(stack, "F8_E4M3", {2, 32, 64})}, "a transposed stack must be"},
        {{tensor(single, "F8_E4M3", {512, 32}), tensor(single + "_scale", "F32", {4, 1})},
         "not a row for each row"},
    };
    for (const auto& each : cases) {
        EXPECT_TRUE(fails_with([&] { gpt_oss_of(each.first); }, {"gate_up_proj", each.second}));
    }
}

}  // namespace
}  // namespace halfbyte
