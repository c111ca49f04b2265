// Against what Quark, ModelOpt and compressed-tensors themselves wrote and computed.

#include <gtest/gtest.h>
#include <zlib.h>

#include <nlohmann/json.hpp>

#include "device/cpu/cpu_backend.h"
#include "device/reference/reference_backend.h"
#include "model/inspect.h"
#include "support/errors.h"
#include "support/temp_folder.h"
#include "toolkit/quantize/helpers.h"
#include "toolkit/quantize/quantize.h"

namespace halfbyte {
namespace {

template <class Value>
std::uint32_t crc_of(const std::vector<Value>& values) {
    return ::crc32_z(0, reinterpret_cast<const Bytef*>(values.data()),
                     values.size() * sizeof(Value));
}

TEST(Rtn, WritesQuarksTensorsByteForByteAndItsConfig) {
    for (const char* name : {"edge-cases", "llama", "glm-bf16"}) {
        SCOPED_TRACE(name);
        const Json quark = read_json_file(kQuantized / "rtn" / (std::string(name) + ".json"));
        const TempFolder output;
        Quantizer(quark.at("source").get<std::string>(),
                  {.scale_rule = ScaleRule::even, .max_shard_bytes = 300'000, .threads = 2})
            .run(output.path());

        const Checkpoint ours(output.path());
        EXPECT_EQ(ours.tensors().size(), quark.at("crc32").size());
        for (const StoredTensor& tensor : ours.tensors()) {
            std::vector<std::uint8_t> bytes(tensor.bytes);
            tensor.read(0, bytes);
            EXPECT_EQ(crc_of(bytes), quark.at("crc32").at(tensor.name).get<std::uint32_t>())
                << tensor.name;
        }

        const Json config = read_json_file(output / "config.json").at("quantization_config");
        Json expected = quark.at("quantization_config");
        if (read_model_config(output / "config.json").tied_embeddings) {
            // Quark lists only what is stored, which leaves an engine to quantize the tied head.
            expected["exclude"].insert(expected["exclude"].begin(), "lm_head");
        }
        const Json flat_expected = expected.flatten();
        const Json flat = config.flatten();
        EXPECT_EQ(config.at("exclude").dump(), expected.at("exclude").dump());
        for (const auto& [key, value] : flat.items()) {
            EXPECT_EQ(value.dump(), flat_expected.at(key).dump()) << key;
        }
    }
}

TEST(Rtn, OfStackedExpertsEqualsBothOfQuarksExports) {
    const TempFolder output;
    Quantizer(kModels / "granite-moe", {.scale_rule = ScaleRule::even}).run(output.path());
    const auto contents = [](const std::filesystem::path& folder) {
        std::map<std::string, std::pair<TensorShape, std::uint32_t>> tensors;
        const Checkpoint checkpoint(folder);
        for (const StoredTensor& tensor : checkpoint.tensors()) {
            std::vector<std::uint8_t> bytes(tensor.bytes);
            tensor.read(0, bytes);
            tensors[tensor.name] = {tensor.shape, crc_of(bytes)};
        }
        return tensors;
    };

    for (const char* name : {"quark-single-experts", "quark-stacked-experts"}) {
        EXPECT_EQ(contents(kQuantized / name), contents(output.path())) << name;
        EXPECT_EQ(score(kQuantized / name, make_reference_backend(), {5, 200, 17}),
                  score(output.path(), make_reference_backend(), {5, 200, 17}));
    }
    EXPECT_TRUE(inspect_model(kQuantized / "quark-stacked-experts").stacked_experts);
    EXPECT_FALSE(inspect_model(output.path()).stacked_experts);
}

struct Export {
    std::string folder;
    WeightFormat format;
};

const std::vector<Export> kExports = {
    {"quark-mxfp4", WeightFormat::mxfp4},
    {"modelopt-nvfp4", WeightFormat::nvfp4},
    {"compressed-tensors-mxfp4", WeightFormat::mxfp4},
    {"compressed-tensors-nvfp4", WeightFormat::nvfp4},
};

TEST(Exports, DecodeToTheirVendorsValuesExactly) {
    for (const Export& each : kExports) {
        const Checkpoint checkpoint(kQuantized / each.folder);
        const Json crcs =
            read_json_file(kQuantized / each.folder / "expected.json").at("weight_crc32");
        ASSERT_EQ(crcs.size(), 14U);
        for (const auto& [module, crc] : crcs.items()) {
            const MatrixShape shape = checkpoint.matrix_layout(module).shape;
            std::vector<float> values =
                decode_all(checkpoint.matrix(module, shape.rows, shape.columns));
            std::ranges::replace(values, -0.0F, 0.0F);
            EXPECT_EQ(shape.format, each.format);
            EXPECT_EQ(crc_of(values), crc.get<std::uint32_t>()) << each.folder << " " << module;
        }
    }
}

TEST(Exports, RunOnBothBackEnds) {
    for (const Export& each : kExports) {
        const std::filesystem::path folder = kQuantized / each.folder;
        const Json expected = read_json_file(folder / "expected.json");
        const auto error = [&](std::unique_ptr<Backend> backend) {
            return mean_distance(score(folder, std::move(backend), expected.at("prompt_ids")),
                                 expected.at("next_logprob"));
        };
        EXPECT_LT(error(make_reference_backend()), 1e-4) << each.folder;
        for (const Kernels* kernels : usable_kernels()) {
            EXPECT_LT(error(make_cpu_backend(*kernels, 1)), 0.04)
                << each.folder << " " << kernels->name;
        }
    }
}

TEST(Exports, ShowTheirStoredWidthWhenInspected) {
    for (const Export& each : kExports) {
        const Inspection report = inspect_model(kQuantized / each.folder);
        EXPECT_TRUE(report.problems.empty()) << each.folder;
        for (const std::string& unused : report.unused_tensors) {
            EXPECT_TRUE(unused.ends_with(".input_scale")) << unused;
        }
        const auto mlps =
            std::ranges::find(report.groups, WeightRole::dense_mlp, &WeightGroup::role);
        ASSERT_NE(mlps, report.groups.end());
        EXPECT_EQ(mlps->format, name_of(each.format));
        EXPECT_NEAR(8.0 * mlps->bytes / mlps->parameters,
                    each.format == WeightFormat::mxfp4 ? 4.25 : 4.5, 0.01);
    }
}

TEST(Exports, InNvfp4AreNotRoundedAgain) {
    const std::filesystem::path folder = kQuantized / "modelopt-nvfp4";
    EXPECT_TRUE(fails_with([&] { return Quantizer(folder, {}); }, {"is NVFP4"}));
    EXPECT_TRUE(
        fails_with([&] { score(folder, make_reference_backend(), {1, 2}, {WeightFormat::mxfp4}); },
                   {"stored as NVFP4"}));
    EXPECT_EQ(score(folder, make_reference_backend(), {1, 2}, {WeightFormat::nvfp4}),
              score(folder, make_reference_backend(), {1, 2}));
}

TEST(Fp4Activations, MatchQuarksOwnForwardPass) {
    const std::filesystem::path folder = kQuantized / "quark-mxfp4";
    const Json expected = read_json_file(folder / "expected.json");
    const std::vector<float> got =
        score(folder, make_reference_backend(ActivationFormat::fp4), expected.at("prompt_ids"));

    EXPECT_LT(mean_distance(got, expected.at("next_logprob_with_fp4_activations")), 1e-4);
    EXPECT_GT(mean_distance(got, expected.at("next_logprob")), 0.1);
}

}  // namespace
}  // namespace halfbyte
