#include "checkpoint/checkpoint.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <numeric>
#include <set>

#include "base/files.h"
#include "base/numbers.h"
#include "base/rounding.h"
#include "checkpoint/made_up_tensors.h"
#include "checkpoint/safetensors_writer.h"
#include "checkpoint/shards.h"
#include "support/errors.h"
#include "support/temp_folder.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

using testing::ElementsAre;

constexpr const char* kMixed = "tests/fixtures/models/glm-mixed";
constexpr const char* kSecondShard = "model-00002-of-00003.safetensors";
constexpr std::string_view kLfsPointer =
    "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a21\nsize 353000\n";

/// A small float by its definition, so that the tests do not lean on the decoders.
float minifloat(int code, int exponent_bits, int mantissa_bits) {
    const int mantissa = code % (1 << mantissa_bits);
    const int exponent = (code >> mantissa_bits) % (1 << exponent_bits);
    const int bias = (1 << (exponent_bits - 1)) - 1;
    const int significand = exponent == 0 ? mantissa : mantissa + (1 << mantissa_bits);
    const float magnitude =
        std::ldexp(static_cast<float>(significand), std::max(exponent, 1) - bias - mantissa_bits);
    return (code >> (exponent_bits + mantissa_bits)) != 0 ? -magnitude : magnitude;
}

/// Reads module "m" whole, and in bands that start and end inside scale blocks.
void expect_decodes(const Checkpoint& checkpoint, WeightFormat format, int rows, int columns,
                    const std::function<float(int row, int column)>& expected) {
    const StoredMatrix matrix = checkpoint.matrix("m", rows, columns);
    ASSERT_EQ(matrix.shape.format, format);

    MatrixBand band;
    std::vector<float> values(columns);
    for (const int band_rows : {rows, 1, 50}) {
        for (int row = 0; row < rows; ++row) {
            if (row % band_rows == 0) {
                matrix.read(row, std::min(band_rows, rows - row), band);
            }
            band.decode_row(row % band_rows, values);
            for (int column = 0; column < columns; ++column) {
                ASSERT_EQ(std::bit_cast<std::uint32_t>(values[column]),
                          std::bit_cast<std::uint32_t>(expected(row, column)))
                    << "at " << row << ", " << column << " in bands of " << band_rows;
            }
        }
    }
}

TEST(StoredFormats, EveryFiniteHalfDecodesExactly) {
    for (const auto& [format, exponent_bits] :
         {std::pair(WeightFormat::f16, 5), std::pair(WeightFormat::bf16, 8)}) {
        const int mantissa_bits = 15 - exponent_bits;
        const int infinity = ((1 << exponent_bits) - 1) << mantissa_bits;
        std::vector<std::uint16_t> codes;
        std::vector<float> values;
        for (int code = 0; code < 0x10000; ++code) {
            if ((code & infinity) != infinity) {
                codes.push_back(code);
                values.push_back(minifloat(code, exponent_bits, mantissa_bits));
            }
        }

        const std::string dtype(name_of(format));
        SCOPED_TRACE(dtype);
        const int size = static_cast<int>(codes.size());
        const Checkpoint checkpoint =
            checkpoint_of({tensor("m.weight", dtype, {size / 256, 256}, bytes_of(codes)),
                           tensor("m.bias", dtype, {size}, bytes_of(codes))});

        expect_decodes(checkpoint, format, size / 256, 256,
                       [&](int row, int column) { return values[row * 256 + column]; });
        EXPECT_EQ(checkpoint.vector("m.bias", size), values);
    }
}

TEST(StoredFormats, F32KeepsEveryBit) {
    // The first two are router biases that BF16 could not tell apart.
    const std::vector<float> values = {6.8200002F, 6.8200006F, -1e-40F, 3e38F, -0.0F};
    const Checkpoint checkpoint =
        checkpoint_of({tensor("m.weight", "F32", {60, 32}, bytes_of(values)),
                       tensor("m.bias", "F32", {5}, bytes_of(values))});

    expect_decodes(checkpoint, WeightFormat::f32, 60, 32,
                   [&](int row, int column) { return values[(row * 32 + column) % 5]; });
    EXPECT_EQ(checkpoint.vector("m.bias", 5), values);
}

TEST(StoredFormats, Fp8DecodesExactlyUnderEveryLayoutOfScales) {
    constexpr int kRows = 150;  // both sides end in a partial block
    constexpr int kColumns = 160;
    Bytes codes;
    for (int code = 0; code < 256; ++code) {
        if (code % 128 != 127) {
            codes.push_back(code);
        }
    }

    // Scale i is 2^(i % 7 - 3) in every type.
    const std::map<std::string, Bytes> scales = {
        {"F32", bytes_of<float>({0.125, 0.25, 0.5, 1, 2, 4, 8})},
        {"BF16", bytes_of<std::uint16_t>({0x3E00, 0x3E80, 0x3F00, 0x3F80, 0x4000, 0x4080, 0x4100})},
        {"F8_E8M0", {124, 125, 126, 127, 128, 129, 130}},
    };
    struct Case {
        TensorInfo scale;
        int block_rows;
        int block_columns;
        std::string quantization = "null";
    };
    const std::vector<Case> cases = {
        {{"m.weight_scale_inv", "F32", {2, 2}}, 128, 128},
        {{"m.weight_scale_inv", "F8_E8M0", {2, 2}}, 128, 128},
        {{"m.weight_scale_inv", "F32", {3, 5}}, 64, 32, R"({"weight_block_size": [64, 32]})"},
        {{"m.weight_scale", "BF16", {2, 2}}, 128, 128},
        {{"m.scale", "F8_E8M0", {2, 2}}, 128, 128},  // DeepSeek-V4
        {{"m.scale", "F32", {2, 2}}, 128, 128},      // its base release
        {{"m.weight_scale", "BF16", {kRows, 1}}, 1, kColumns},
        {{"m.weight_scale", "F32", {kRows}}, 1, kColumns},
        {{"m.weight_scale", "F32", {}}, kRows, kColumns},
    };
    for (const Case& each : cases) {
        const auto& [name, dtype, shape] = each.scale;
        SCOPED_TRACE(fmt::format("{} {} {}", name, dtype, format_shape(shape)));
        const Checkpoint checkpoint =
            checkpoint_of({tensor("m.weight", "F8_E4M3", {kRows, kColumns}, codes),
                           tensor(name, dtype, shape, scales.at(dtype))},
                          each.quantization);

        expect_decodes(checkpoint, WeightFormat::fp8, kRows, kColumns, [&](int row, int column) {
            const int block = row / each.block_rows * divide_up(kColumns, each.block_columns) +
                              column / each.block_columns;
            const int code = codes[(row * kColumns + column) % codes.size()];
            return std::ldexp(minifloat(code, 4, 3), block % 7 - 3);
        });
    }
}

TEST(StoredFormats, Mxfp4DecodesExactlyWithTheEvenElementLow) {
    constexpr int kRows = 85;
    constexpr int kColumns = 96;
    Bytes pairs;
    Bytes exponents;
    for (int code = 0; code < 256; ++code) {
        pairs.push_back(code);
        exponents.push_back(code % 253);  // above that, 6 times the scale is not finite
    }
    const auto expected = [&](int row, int column) {
        const int at = row * kColumns + column;
        const int pair = pairs[at / 2 % 256];
        const int code = at % 2 == 0 ? pair % 16 : pair / 16;
        return std::ldexp(minifloat(code, 2, 1), exponents[at / 32] - 127);
    };

    expect_decodes(checkpoint_of({tensor("m.weight", "U8", {kRows, kColumns / 2}, pairs),
                                  tensor("m.weight_scale", "U8", {kRows, 3}, exponents)}),
                   WeightFormat::mxfp4, kRows, kColumns, expected);
    expect_decodes(checkpoint_of({tensor("m.weight", "F4", {kRows, kColumns}, pairs),
                                  tensor("m.weight_scale", "F8_E8M0", {kRows, 3}, exponents)}),
                   WeightFormat::mxfp4, kRows, kColumns, expected);
    expect_decodes(checkpoint_of({tensor("m.weight", "I8", {kRows, kColumns / 2}, pairs),
                                  tensor("m.scale", "F8_E8M0", {kRows, 3}, exponents)}),
                   WeightFormat::mxfp4, kRows, kColumns, expected);
}

TEST(StoredFormats, Int4HasEightCodesToAWordWithTheLowestFirst) {
    constexpr int kRows = 85;
    constexpr int kColumns = 96;
    const auto value_at = [](int index) { return index * 7 / 3 % 16 - 8; };
    std::vector<std::uint32_t> words(kRows * kColumns / 8);
    for (int i = 0; i < kRows * kColumns; ++i) {
        words[i / 8] |= static_cast<std::uint32_t>(value_at(i) + 8) << 4 * (i % 8);
    }
    const std::vector<std::uint16_t> scales = {0x3C12, 0x3F80, 0xBB7F, 0x0001, 0x4123};

    const Checkpoint checkpoint = checkpoint_of({
        tensor("m.weight_packed", "I32", {kRows, kColumns / 8}, bytes_of(words)),
        tensor("m.weight_scale", "BF16", {kRows, 3}, bytes_of(scales)),
        tensor("m.weight_shape", "I32", {2}, bytes_of<int>({kRows, kColumns})),
    });
    expect_decodes(checkpoint, WeightFormat::int4, kRows, kColumns, [&](int row, int column) {
        const int at = row * kColumns + column;
        return static_cast<float>(value_at(at)) * minifloat(scales[at / 32 % 5], 8, 7);
    });
    EXPECT_EQ(checkpoint.matrix_layout("m").bytes(), checkpoint.total_bytes());
}

TEST(StoredFormats, AMatrixNeedNotBeCalledWeight) {
    const Checkpoint checkpoint =
        checkpoint_of({tensor("m", "F32", {4, 32}, bytes_of<float>({3}))});
    EXPECT_TRUE(checkpoint.contains("m.weight"));
    expect_decodes(checkpoint, WeightFormat::f32, 4, 32, [](int, int) { return 3.0F; });
}

TEST(StoredFormats, Nvfp4MultipliesOrDividesByItsTensorScaleAsItsNameSays) {
    constexpr int kRows = 85;
    constexpr int kColumns = 96;
    Bytes pairs(256);
    std::iota(pairs.begin(), pairs.end(), 0);
    const Bytes scales(pairs.begin(), pairs.begin() + 127);

    for (const bool divides : {false, true}) {
        const Checkpoint checkpoint = checkpoint_of({
            tensor(divides ? "m.weight_packed" : "m.weight", "U8", {kRows, kColumns / 2}, pairs),
            tensor("m.weight_scale", "F8_E4M3", {kRows, kColumns / 16}, scales),
            tensor(divides ? "m.weight_global_scale" : "m.weight_scale_2", "F32", {1},
                   bytes_of<float>({0.3F})),
        });
        EXPECT_TRUE(checkpoint.contains("m.weight"));
        expect_decodes(checkpoint, WeightFormat::nvfp4, kRows, kColumns, [&](int row, int column) {
            const int at = row * kColumns + column;
            const float scale = minifloat(at / 16 % 127, 4, 3);
            return minifloat((at / 2 % 256 >> (4 * (at % 2))) % 16, 2, 1) *
                   (divides ? scale / 0.3F : scale * 0.3F);
        });
    }
}

TEST(StoredFormats, ABadMatrixIsRefusedWithItsTensorAndTheCause) {
    const MadeUpTensor fp8 = tensor("m.weight", "F8_E4M3", {4, 64});
    const MadeUpTensor fp8_scale = tensor("m.weight_scale_inv", "F32", {1, 1});
    const MadeUpTensor mxfp4 = tensor("m.weight", "U8", {4, 32});
    const MadeUpTensor nvfp4_scale = tensor("m.weight_scale", "F8_E4M3", {4, 4});
    const MadeUpTensor int4 = tensor("m.weight_packed", "I32", {4, 8});
    const MadeUpTensor int4_scale = tensor("m.weight_scale", "BF16", {4, 2});
    struct Case {
        std::vector<MadeUpTensor> tensors;
        std::string message;
        std::string quantization = "null";
    };
    const std::vector<Case> cases = {
        {{tensor("other.weight", "BF16", {4, 64})}, "m.weight is missing"},
        {{tensor("m.weight", "BF16", {64, 4})},
         "m.weight has shape [64, 4], but config.json implies [4, 64]"},
        {{tensor("m.weight", "BF16", {256})},
         "m.weight has shape [256], but config.json implies [4, 64]"},
        {{tensor("m.weight", "U8", {4, 64}), tensor("m.weight_scale", "U8", {4, 4})},
         "m.weight has shape [4, 128] (MXFP4, packed as [4, 64]), but config.json implies [4, 64]"},

        {{fp8}, "m.weight is FP8, but its scale m.weight_scale_inv"},
        {{mxfp4}, "m.weight is U8, as in MXFP4, but its scale m.weight_scale is missing"},
        {{tensor("m.weight", "BF16", {4, 64}), fp8_scale}, "m.weight is BF16 yet has the scale"},
        {{fp8, tensor("m.weight_scale_inv", "I32", {1, 1})}, "m.weight_scale_inv is I32"},
        {{fp8, tensor("m.weight_scale_inv", "F32", {1, 2})},
         "m.weight_scale_inv has shape [1, 2], but a weight of [4, 64] in blocks of 128 x 128"},
        {{fp8, tensor("m.weight_scale_inv", "F32", {1, 4})},
         "m.weight_scale_inv scales blocks of 16 columns",
         R"({"weight_block_size": [16, 16]})"},
        {{mxfp4, tensor("m.weight_scale", "U8", {2, 4})},
         "m.weight_scale has shape [2, 4], but an MXFP4 weight stored as [4, 32] needs [4, 2]"},

        {{tensor("m.weight", "F8_E4M3FNUZ", {4, 64}), fp8_scale},
         "m.weight is stored as F8_E4M3FNUZ, which is not supported"},
        {{fp8, fp8_scale}, "m.weight is stored as FP8 FNUZ", R"({"fmt": "e4m3fnuz"})"},
        {{tensor("m.weight", "F8_E5M2", {4, 64}), fp8_scale}, "m.weight is stored as F8_E5M2"},
        {{tensor("m.weight", "I8", {4, 64}), fp8_scale}, "m.weight is stored as I8"},
        {{mxfp4, nvfp4_scale}, "m.weight is NVFP4, but has neither"},
        {{mxfp4, nvfp4_scale, tensor("m.weight_scale_2", "F32", {2})}, "must be one float"},
        {{mxfp4, nvfp4_scale, tensor("m.weight_global_scale", "F32", {1})}, "is zero"},
        {{mxfp4, tensor("m.weight_scale", "F8_E4M3", {4, 2}),
          tensor("m.weight_scale_2", "F32", {})},
         "but an NVFP4 weight stored as [4, 32] needs [4, 4]"},
        {{mxfp4, tensor("m.weight_scale", "F8_E4M3", {4, 4}, {0x7F}),
          tensor("m.weight_scale_2", "F32", {})},
         "m.weight_scale holds the FP8 code for NaN"},
        {{mxfp4, nvfp4_scale, tensor("m.pre_quant_scale", "F32", {64})}, "rescaled inputs"},
        {{tensor("m.qweight", "I32", {8, 4})}, "m.qweight is stored as GPTQ or AWQ"},
        {{int4}, "m.weight_packed holds packed integers, but its weight_scale is missing"},
        {{int4, tensor("m.weight_scale", "F16", {4, 2})}, "INT4 scales must be BF16"},
        {{int4, tensor("m.weight_scale", "BF16", {4, 1})}, "symmetric INT4 in groups of 32"},
        {{int4, int4_scale, tensor("m.weight_zero_point", "I32", {1, 2})}, "makes INT4 asymmetric"},
        {{int4, int4_scale, tensor("m.weight_g_idx", "I32", {64})}, "reorders INT4's columns"},
        {{int4, tensor("m.weight_scale", "BF16", {4, 2}, {0, 0, 0, 0, 0x80, 0xFF})},
         "m.weight_scale holds NaN or infinity"},

        {{tensor("m.weight", "F8_E4M3", {4, 64}, {1, 2, 0xFF}), fp8_scale},
         "m.weight holds the FP8 code for NaN"},
        {{fp8, tensor("m.weight_scale_inv", "F32", {1, 1}, bytes_of<float>({kNan}))},
         "m.weight_scale_inv holds NaN or infinity"},
        {{fp8, tensor("m.weight_scale_inv", "F32", {1, 1}, bytes_of<float>({kInfinity}))},
         "m.weight_scale_inv holds NaN or infinity"},
        {{fp8, tensor("m.weight_scale_inv", "F8_E8M0", {1, 1}, {255})},
         "m.weight_scale_inv holds NaN or infinity"},
        {{mxfp4, tensor("m.weight_scale", "U8", {4, 2}, {1, 2, 3, 4, 5, 6, 7, 255})},
         "m.weight_scale holds the E8M0 code 255, which is NaN"},
    };
    for (const Case& each : cases) {
        const Checkpoint checkpoint = checkpoint_of(each.tensors, each.quantization);
        EXPECT_TRUE(fails_with([&] { checkpoint.matrix("m", 4, 64).read_all(); }, {each.message}))
            << each.message;
    }
}

TEST(StoredFormats, BadVectorsAreRefused) {
    const Checkpoint checkpoint = checkpoint_of({
        tensor("long", "BF16", {8}),
        tensor("whole", "I32", {4}),
        tensor("broken", "F32", {4}, bytes_of<float>({1, 2, 3, kNan})),
    });
    const std::map<std::string, std::string> causes = {
        {"long", "has shape [8], but config.json implies [4]"},
        {"whole", "is I32"},
        {"broken", "holds NaN"},
        {"absent", "is missing"},
    };
    for (const auto& each : causes) {
        EXPECT_TRUE(fails_with([&] { checkpoint.vector(each.first, 4); },
                               {each.first + " " + each.second}));
    }
}

TEST(StoredFormats, ArraysAreFlatAndDimensionsOfOneDoNotCount) {
    const Checkpoint checkpoint =
        checkpoint_of({tensor("taps", "F32", {2, 1, 3}, bytes_of<float>({1, 2, 3, 4, 5, 6}))});
    EXPECT_THAT(checkpoint.array("taps", {2, 3}), ElementsAre(1, 2, 3, 4, 5, 6));
    EXPECT_TRUE(fails_with([&] { checkpoint.array("taps", {3, 2}); },
                           {"taps has shape [2, 1, 3], but config.json implies [3, 2]"}));
}

TEST(StoredFormats, IntegersOfEitherWidthAreReadAs32Bits) {
    const Checkpoint checkpoint = checkpoint_of({
        tensor("wide", "I64", {2, 2}, bytes_of<std::int64_t>({1, -2, 3, 70'000})),
        tensor("narrow", "I32", {2}, bytes_of<std::int32_t>({5, -6})),
        tensor("huge", "I64", {1}, bytes_of<std::int64_t>({std::int64_t{1} << 31})),
        tensor("real", "F32", {1}),
    });
    EXPECT_THAT(checkpoint.integers("wide", {2, 2}), ElementsAre(1, -2, 3, 70'000));
    EXPECT_THAT(checkpoint.integers("narrow", {2}), ElementsAre(5, -6));
    EXPECT_TRUE(fails_with([&] { checkpoint.integers("huge", {1}); }, {"huge holds 2147483648"}));
    EXPECT_TRUE(fails_with([&] { checkpoint.integers("real", {1}); }, {"real is F32"}));
}

TEST(ExcludeLists, MayUseTheNamesThatEnginesGiveToTheTextModelAndTheTower) {
    const Checkpoint checkpoint = checkpoint_of(
        {tensor("model.language_model.layers.0.hc_attn_fn", "F32", {1}),
         tensor("model.visual.norm.weight", "F32", {1})},
        R"({"ignore": ["model.layers.0.hc_attn_fn", "visual.n*", "model.layers.1.hc_attn_fn"]})");
    EXPECT_THAT(checkpoint.dead_exclude_patterns(), ElementsAre("model.layers.1.hc_attn_fn"));
}

TEST(ExcludeLists, ABf16MtpLayerLoadsBesideMxfp4AndTheDeadPatternIsReported) {
    const Checkpoint checkpoint(kMixed);

    std::set<WeightFormat> main_formats;
    std::set<WeightFormat> mtp_formats;
    for (const StoredTensor& stored : checkpoint.tensors()) {
        if (stored.name.ends_with(".weight") && stored.shape.size() == 2) {
            const std::string module = stored.name.substr(0, stored.name.rfind('.'));
            const MatrixShape shape = checkpoint.matrix_layout(module).shape;
            const MatrixBand band = checkpoint.matrix(module, shape.rows, shape.columns).read_all();
            (module.starts_with("model.layers.4.") ? mtp_formats : main_formats)
                .insert(band.shape.format);
        }
    }

    EXPECT_THAT(main_formats, ElementsAre(WeightFormat::f32, WeightFormat::f16, WeightFormat::bf16,
                                          WeightFormat::fp8, WeightFormat::mxfp4));
    EXPECT_THAT(mtp_formats, ElementsAre(WeightFormat::bf16));
    EXPECT_THAT(checkpoint.dead_exclude_patterns(), ElementsAre("model.decoder.*"));
}

TEST(ExcludeLists, AWrongOrMalformedListChangesNothing) {
    const Checkpoint checkpoint = checkpoint_of(
        {tensor("m.weight", "U8", {4, 32}), tensor("m.weight_scale", "U8", {4, 2})},
        R"({"exclude": ["m", null, "lm_head", "gone"], "ignore": {}, "ignored_layers": [3]})");

    EXPECT_EQ(checkpoint.matrix("m", 4, 64).shape.format, WeightFormat::mxfp4);
    EXPECT_THAT(checkpoint.dead_exclude_patterns(), ElementsAre("gone"));
}

std::string safetensors_file(const std::string& header, std::size_t data_bytes) {
    const Bytes length = bytes_of<std::uint64_t>({header.size()});
    return std::string(length.begin(), length.end()) + header + std::string(data_bytes, '\0');
}

TEST(ShardIndex, InAnyOrderChoosesAmongTheCopiesOfATensor) {
    const TempFolder folder;
    const std::string shard = safetensors_file(
        R"({"a": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
            "b": {"dtype": "U8", "shape": [1], "data_offsets": [1, 2]},
            "c": {"dtype": "U8", "shape": [1], "data_offsets": [2, 3]}})",
        3);
    folder.write("1", shard);
    folder.write("2", shard);
    folder.write(kShardIndexFile, R"({"weight_map": {"c": "2", "b": "2", "a": "1"}})");

    const FolderContents contents = read_shards(folder.path());
    ASSERT_EQ(contents.tensors.size(), 3U);
    EXPECT_EQ(contents.find("b")->file, contents.find("c")->file);
    EXPECT_NE(contents.find("b")->file, contents.find("a")->file);
}

TEST(DamagedFiles, AreNamedWithTheCause) {
    const std::string shard = read_text_file(fs::path(kMixed) / kSecondShard);
    const auto entry = [](const char* name, int first, int end) {
        return fmt::format(R"("{}": {{"dtype": "U8", "shape": [4], "data_offsets": [{}, {}]}})",
                           name, first, end);
    };
    const auto index = [](const std::string& file) {
        return R"({"weight_map": {"lm_head.weight": ")" + file + R"("}})";
    };
    struct Case {
        std::string file;
        std::string content;
        std::string cause;
    };
    const std::vector<Case> cases = {
        {kSecondShard, "", "is truncated to 0 bytes"},
        {kSecondShard, shard.substr(0, 100), "is truncated to 100 bytes, inside its header"},
        {kSecondShard, shard.substr(0, shard.size() - 1),
         fmt::format("is truncated: it has {} of its {} bytes", shard.size() - 1, shard.size())},
        {kSecondShard, shard + "more", "its header accounts for only"},
        {kSecondShard, std::string(kLfsPointer), "is a Git LFS pointer"},
        {kSecondShard, "<!DOCTYPE html><title>Sign in</title>", "is a web page"},
        {kSecondShard, "GGUF and then its tensors", "is a GGUF file"},
        {kSecondShard, "PK\x03\x04 and then a pickle", "is a zip archive"},
        {kSecondShard, std::string(100, '\0'), "is not a safetensors file"},
        {kSecondShard, "12345678{}", "over the limit of 100000000"},
        {kSecondShard, safetensors_file(R"({"a": )", 0), "its header is not valid JSON"},
        {kSecondShard, safetensors_file(R"({"a": 1})", 0), R"(tensor a has no valid "dtype")"},
        {kSecondShard, safetensors_file(R"({"a": {"dtype": "U8", "shape": [-1]}})", 0),
         R"(tensor a has no valid "shape")"},
        {kSecondShard, safetensors_file("{" + entry("a", 0, 6) + "}", 6),
         "tensor a is U8 [4], which does not fit its 6 bytes"},
        {kSecondShard, safetensors_file("{" + entry("a", 0, 4) + "," + entry("b", 2, 6) + "}", 6),
         "tensor b overlaps another"},
        {kSecondShard, safetensors_file("{" + entry("a", 0, 4) + "}", 4),
         "is missing, though model.safetensors.index.json puts it in this file"},

        {kShardIndexFile, R"({"weight_map": {"lm_h)", "is not valid JSON"},
        {kShardIndexFile, "{}", R"(has no "weight_map")"},
        {kShardIndexFile, std::string(kLfsPointer), "is a Git LFS pointer"},
        {kShardIndexFile, index("../model.safetensors"), "leads outside the model's folder"},
        {kShardIndexFile, index("a/../../model.safetensors"), "leads outside the model's folder"},
        {kShardIndexFile, index(fs::absolute(kMixed) / kSecondShard), "leads outside"},

        {"config.json", R"({"quantization_config": {"weight_block_size": [128]}})",
         "weight_block_size must be two numbers"},
    };
    for (const Case& each : cases) {
        const TempFolder folder(kMixed);
        const std::string path = folder.write(each.file, each.content);
        EXPECT_TRUE(fails_with([&] { return Checkpoint(folder.path()); }, {path, each.cause}))
            << each.cause;
    }
}

TEST(DamagedFiles, AreAllListedWhileTheSoundOnesOpen) {
    const TempFolder folder(kMixed);
    const fs::path first = folder / "model-00001-of-00003.safetensors";
    fs::remove(first);
    fs::remove(folder / kSecondShard);
    fs::create_symlink("blob", folder / kSecondShard);

    EXPECT_TRUE(fails_with([&] { return Checkpoint(folder.path()); },
                           {first.string() + ": is missing", "and 1 more"}));

    const Checkpoint checkpoint = Checkpoint::open_despite_damage(folder.path());
    ASSERT_EQ(checkpoint.problems().size(), 2U);
    EXPECT_TRUE(mentions(checkpoint.problems()[1], {kSecondShard, "a link to a missing file"}));
    EXPECT_EQ(checkpoint.file_count(), 1);
    EXPECT_TRUE(checkpoint.contains("model.layers.4.eh_proj.weight"));
}

TEST(DamagedFiles, ACutAfterOpeningIsAnErrorAndNotACrash) {
    const TempFolder folder("tests/fixtures/models/llama");
    const MatrixLayout layout = Checkpoint(folder.path()).matrix_layout("model.embed_tokens");
    fs::resize_file(folder / kSingleWeightsFile, layout.values.offset + 1);

    MatrixBand band;
    EXPECT_TRUE(fails_with([&] { layout.read(0, 1, band); }, {kSingleWeightsFile, "truncated"}));
}

TEST(DamagedFiles, AFolderWithoutWeightsSaysWhatItHoldsInstead) {
    const std::map<std::string, std::string> causes = {
        {"pytorch_model.bin", "is a PyTorch .bin file"},
        {"model.gguf", "is in the GGUF format"},
        {kSecondShard, "needs the index"},
    };
    for (const auto& [file, cause] : causes) {
        const TempFolder folder;
        folder.write(file, "weights");
        EXPECT_TRUE(fails_with([&] { return Checkpoint(folder.path()); },
                               {"has no model.safetensors", file, cause}));
    }
}

TEST(SafetensorsWriter, WritesShardsThatReadBackFromPiecesOfAnySize) {
    const TempFolder folder;
    const Bytes bytes = bytes_of<float>({1, 2, 3, 4, 5, 6, 7});
    SafetensorsWriter writer(folder.path(),
                             {{"c", "F32", {1}}, {"a", "F32", {2}}, {"b", "F32", {4}}},
                             /*max_shard_bytes=*/12);
    writer.write(std::span(bytes).first(5));
    writer.write(std::span(bytes).subspan(5));
    writer.finish();

    const Checkpoint checkpoint(folder.path());
    EXPECT_EQ(checkpoint.file_count(), 2);
    EXPECT_THAT(checkpoint.vector("c", 1), ElementsAre(1));
    EXPECT_THAT(checkpoint.vector("a", 2), ElementsAre(2, 3));
    EXPECT_THAT(checkpoint.vector("b", 4), ElementsAre(4, 5, 6, 7));
}

TEST(SafetensorsWriter, LeavesNothingBehindUnlessItFinishes) {
    const TempFolder folder;
    {
        SafetensorsWriter writer(folder.path(), {{"a", "U8", {4}}, {"b", "U8", {4}}}, 4);
        writer.write(Bytes(6));
        ASSERT_FALSE(fs::is_empty(folder.path()));
    }
    EXPECT_TRUE(fs::is_empty(folder.path()));
}

}  // namespace
}  // namespace halfbyte
