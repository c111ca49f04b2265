// What SGLang and vLLM need of our output.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <set>

#include "base/files.h"
#include "model/inspect.h"
#include "support/temp_folder.h"
#include "toolkit/quantize/helpers.h"
#include "toolkit/quantize/quantize.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;
using enum WeightFormat;
using Names = std::set<std::string>;

/// The last part of the name of each matrix that stays unquantized.
Names left_wide(const char* model, const std::vector<FormatRule>& rules) {
    const Quantizer quantizer(kModels / model, {.rules = rules});
    Names names;
    for (const PlannedMatrix& matrix : quantizer.plan().matrices) {
        if (!is_quantized(matrix.shape.format)) {
            names.insert(matrix.spec.name.substr(matrix.spec.name.rfind('.') + 1));
        }
    }
    return names;
}

Json quantization_config(const fs::path& folder) {
    return read_json_file(folder / "config.json").at("quantization_config");
}

/// Every FP8 matrix of the input is BF16 or MXFP4 now, and the config says which.
void expect_no_fp8(const fs::path& input, const fs::path& output) {
    const Checkpoint before(input);
    const Checkpoint after(output);
    const Names excluded = quantization_config(output).at("exclude");
    EXPECT_TRUE(quantization_config(output).at("layer_quant_config").empty());

    int widened = 0;
    for (const StoredTensor& tensor : before.tensors()) {
        const std::string module = tensor.name.substr(0, tensor.name.rfind('.'));
        if (tensor.dtype != "F8_E4M3" || after.matrix_layout(module).shape.format == mxfp4) {
            continue;
        }
        const MatrixShape shape = after.matrix_layout(module).shape;
        ASSERT_EQ(shape.format, bf16) << module;
        EXPECT_TRUE(excluded.contains(module)) << module;

        const std::vector<float> exact =
            decode_all(before.matrix(module, shape.rows, shape.columns));
        const std::vector<float> wide = decode_all(after.matrix(module, shape.rows, shape.columns));
        for (std::size_t i = 0; i < exact.size(); ++i) {
            ASSERT_NEAR(wide[i], exact[i], std::abs(exact[i]) / 256) << module;
        }
        ++widened;
    }
    EXPECT_GT(widened, 0);
}

TEST(Patterns, SpareWhatOtherEnginesHoldUnquantized) {
    const Names held = {"eh_proj", "embed_tokens", "gate", "lm_head", "weights_proj"};
    for (const char* pattern : {"*", "re:.*"}) {
        EXPECT_EQ(left_wide("glm-bf16", {{pattern, fp8}}), held) << pattern;
    }
    EXPECT_EQ(left_wide("glm-bf16", {{"*_proj", fp8}, {"self_attn", fp8}, {"mtp", fp8}}), held);

    Names with_key = held;
    with_key.insert("wk");
    EXPECT_EQ(left_wide("glm-bf16", {{"*", mxfp4}}), with_key);
}

TEST(Patterns, ReachThoseMatricesByTheirOwnNames) {
    EXPECT_EQ(
        left_wide("glm-bf16",
                  {{"lm_head", fp8}, {"*.weights_proj", fp8}, {"re:eh_proj$", fp8}, {"*", fp8}}),
        (Names{"embed_tokens", "gate"}));
}

TEST(Fp8Input, LeavesNoFp8BesideMxfp4) {
    for (const char* name : {"glm-fp8", "glm-mixed", "deepseek-v32"}) {
        SCOPED_TRACE(name);
        const TempFolder output;
        Quantizer(kModels / name, {.rules = {{"layers.1", std::nullopt}}}).run(output.path());
        expect_no_fp8(kModels / name, output.path());
    }
}

TEST(Fp8Input, LeavesNoneInALayerThatItsConfigDoesNotDeclare) {
    const TempFolder input(kModels / "glm-fp8");
    Json config = read_json_file(input / "config.json");
    ASSERT_EQ(config.at("num_nextn_predict_layers"), 1);
    config["num_nextn_predict_layers"] = 0;
    input.write("config.json", config.dump());

    const TempFolder output;
    Quantizer(input.path(), {}).run(output.path());
    expect_no_fp8(input.path(), output.path());
}

TEST(Fp8Output, HasTheLayoutOfTheModelMakersOwn) {
    const TempFolder output;
    Quantizer(kModels / "glm-bf16", {.rules = {{"*", fp8}}}).run(output.path());

    const Json ours = quantization_config(output.path());
    const Json theirs = quantization_config(kModels / "glm-fp8");
    for (const char* key : {"quant_method", "fmt", "activation_scheme", "weight_block_size"}) {
        EXPECT_EQ(ours.value(key, Json()), theirs.at(key)) << key;
    }

    const Checkpoint written(output.path());
    const Names excluded = ours.value("modules_to_not_convert", Names{});
    for (const StoredTensor& tensor : written.tensors()) {
        if (tensor.dtype == "F8_E4M3") {
            EXPECT_NE(written.find(tensor.name + "_scale_inv"), nullptr) << tensor.name;
        }
    }
    EXPECT_THAT(excluded, testing::IsSupersetOf({"lm_head", "model.layers.4.eh_proj",
                                                 "model.layers.0.self_attn.indexer.weights_proj"}));
    EXPECT_THAT(inspect_model(output.path()).problems, testing::IsEmpty());
}

TEST(Output, CarriesTheLicenceUnderAnyOfItsNames) {
    const std::vector<std::string> names = {"LICENSE", "Licence.md", "MODEL_LICENSE",
                                            "USE_POLICY.md"};
    const TempFolder input(kModels / "qwen3");
    for (const std::string& name : names) {
        input.write(name, "terms");
    }
    input.write("README.md", "about the original");

    const TempFolder output;
    Quantizer(input.path(), {}).run(output.path());
    for (const std::string& name : names) {
        EXPECT_TRUE(fs::exists(output / name)) << name;
    }
    EXPECT_FALSE(fs::exists(output / "README.md"));
}

}  // namespace
}  // namespace halfbyte
