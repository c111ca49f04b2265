#include <algorithm>
#include <cmath>

#include "checkpoint/checkpoint.h"
#include "checkpoint/generation_config.h"
#include "fuzz/targets.h"
#include "model/config.h"

namespace halfbyte::fuzz {
namespace {

constexpr std::uint64_t kLargestTensor = 1 << 16;
constexpr const char* kQuantizedFixtures = "tests/fixtures/quantized";

std::uint64_t bytes_of_entry(const Json& entry) {
    TensorInfo info{.dtype = bytes_of(member(entry, "dtype"))};
    for (const Json& size : member(entry, "shape")) {
        info.shape.push_back(size.is_number_integer() ? size.get<std::int64_t>() : 1);
    }
    return std::min(info.implied_bytes().value_or(0), kLargestTensor);
}

/// Works out the offsets that a header lacks, so that a changed shape still makes a sound file.
/// A tensor's bytes repeat its "fill".
std::string safetensors_file(Json header) {
    std::string data;
    for (Json& entry : header) {
        if (entry.is_object()) {
            const std::string fill = bytes_of(member(entry, "fill")) + '1';
            const std::size_t start = data.size();
            const std::size_t end = start + bytes_of_entry(entry);
            while (data.size() < end) {
                data.append(fill, 0, end - data.size());
            }
            entry.emplace("data_offsets", Json::array({start, end}));
        }
    }
    const std::string text = bytes_of(header);
    const std::uint64_t size = text.size();
    return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + text + data;
}

void read_as_weight(const Checkpoint& checkpoint, const StoredTensor& tensor) {
    if (tensor.shape.size() == 1 && tensor.name.ends_with("weight")) {
        checkpoint.vector(tensor.name, static_cast<int>(tensor.shape[0]));
        return;
    }
    const std::string module = tensor.name.substr(0, tensor.name.rfind('.'));
    const MatrixLayout layout = checkpoint.matrix_layout(module);
    const int rows = layout.shape.rows;
    const StoredMatrix matrix = checkpoint.matrix(module, rows, layout.shape.columns);

    std::vector<float> last(layout.shape.columns);
    std::vector<float> alone(last.size());
    matrix.read_all().decode_row(rows - 1, last);
    matrix.slice_rows(rows - 1, 1).read_all().decode_row(0, alone);
    ensure(std::ranges::equal(std::as_bytes(std::span(last)), std::as_bytes(std::span(alone))),
           "a row is the same in any band");
}

}  // namespace

/// A model's folder, or else the bytes of its one file.
void run_safetensors(std::string_view input) {
    static const TempFolder folder;
    Json files = described(input);
    if (files.is_null()) {
        files[kSingleWeightsFile] = input;
    }
    for (const char* name : {kSingleWeightsFile, "a.safetensors", "b.safetensors"}) {
        if (member(files, name).is_object()) {
            files[name] = safetensors_file(files[name]);
        }
    }
    lay_out(folder, files,
            {kSingleWeightsFile, "a.safetensors", "b.safetensors", kShardIndexFile, "config.json"});

    const Checkpoint checkpoint(folder.path());
    checkpoint.dead_exclude_patterns();
    for (const StoredTensor& tensor : checkpoint.tensors()) {
        read_as_weight(checkpoint, tensor);
    }
}

/// One module of each vendor's checkpoint, cut to a few rows.
Inputs safetensors_seeds() {
    Inputs seeds;
    for (const auto& vendor : std::filesystem::directory_iterator(kQuantizedFixtures)) {
        if (!std::filesystem::exists(vendor.path() / kSingleWeightsFile)) {
            continue;
        }
        Json header;
        for (StoredTensor& tensor : read_safetensors_header(vendor.path() / kSingleWeightsFile)) {
            if (tensor.name.starts_with("model.layers.0.mlp.down_proj.")) {
                if (tensor.shape.size() == 2) {
                    tensor.shape[0] = 2;
                }
                header[tensor.name] = {{"dtype", tensor.dtype}, {"shape", tensor.shape}};
            }
        }
        const Json config = read_json_file(vendor.path() / "config.json");
        seeds.push_back(safetensors_file(header));
        seeds.push_back(bytes_of(
            {{"config.json", {{"quantization_config", member(config, "quantization_config")}}},
             {kSingleWeightsFile, header}}));
    }
    return seeds;
}

/// config.json, which also serves as generation_config.json.
void run_config(std::string_view input) {
    static const TempFolder folder;
    lay_out(folder, {{"config.json", input}, {"generation_config.json", input}},
            {"config.json", "generation_config.json"});

    const ModelConfig config = read_model_config(folder / "config.json");
    const auto is_finite = [](float value) { return std::isfinite(value); };
    ensure(is_finite(config.attention_scale) && is_finite(config.rope.magnitude) &&
               std::ranges::all_of(config.rope.frequencies, is_finite),
           "a config that is accepted gives finite numbers");
    read_generation_config(folder.path());
}

Inputs config_seeds() {
    Inputs seeds;
    const Json fixture = read_json_file("tests/fixtures/model_configs.json");
    for (const Json& test : fixture["cases"]) {
        seeds.push_back(bytes_of(test["config"]));
    }
    for (const char* models : {"tests/fixtures/models", kQuantizedFixtures}) {
        for (const auto& model : std::filesystem::directory_iterator(models)) {
            for (const Json& config : gather(model, {"config.json"})) {
                seeds.push_back(bytes_of(config));
            }
        }
    }
    return seeds;
}

}  // namespace halfbyte::fuzz
