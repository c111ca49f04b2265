#include "checkpoint/checkpoint.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/error.h"
#include "checkpoint/exclude_patterns.h"
#include "checkpoint/expert_views.h"
#include "checkpoint/published_names.h"

namespace halfbyte {
namespace {

TensorShape without_ones(TensorShape shape) {
    std::erase(shape, 1);
    return shape;
}

template <class Value>
std::vector<Value> read_whole(const StoredTensor& tensor) {
    std::vector<Value> values(tensor.bytes / sizeof(Value));
    tensor.read(0, {reinterpret_cast<std::uint8_t*>(values.data()), tensor.bytes});
    return values;
}

/// Engines hold the halves of a model with an image tower under shorter names, which lists use too.
std::optional<std::string> name_in_engines(const std::string& tensor) {
    constexpr auto kPrefixes = std::to_array<std::pair<std::string_view, const char*>>(
        {{"model.language_model.", "model."}, {"model.visual.", "visual."}});
    for (const auto& [stored, held] : kPrefixes) {
        if (tensor.starts_with(stored)) {
            return held + tensor.substr(stored.size());
        }
    }
    return std::nullopt;
}

}  // namespace

Checkpoint::Checkpoint(const std::filesystem::path& folder)
    : Checkpoint(folder, read_shards(folder)) {
    if (!problems().empty()) {
        throw Error(summarize_problems(problems()));
    }
}

Checkpoint Checkpoint::open_despite_damage(const std::filesystem::path& folder) {
    return {folder, read_shards(folder)};
}

Checkpoint::Checkpoint(std::filesystem::path folder, FolderContents contents)
    : folder_(std::move(folder)), contents_(std::move(contents)) {
    std::vector<std::string> types;
    try {
        if (std::error_code ignored; std::filesystem::exists(folder_ / "config.json", ignored)) {
            const ConfigReader config(folder_ / "config.json");
            types = config.texts_among("model_type");
            quantization_ = read_quantization_config(config);
            std::ranges::copy(config.problems(), std::back_inserter(contents_.problems));
        }
    } catch (const Error& error) {
        contents_.problems.emplace_back(error.what());
    }
    restore_published_names(types.empty() ? "" : types.front(), contents_,
                            quantization_.exclude_patterns);
    unstack_experts(contents_, quantization_);
}

bool Checkpoint::contains(const std::string& tensor) const {
    const StoredTensor* stored = tensor.ends_with(".weight")
                                     ? find_weight(tensor.substr(0, tensor.rfind('.')))
                                     : find(tensor);
    return stored != nullptr || find(tensor + "_packed") != nullptr;
}

StoredMatrix Checkpoint::matrix(const std::string& module, int rows, int columns) const {
    const StoredMatrix stored = unconverted_matrix(module, rows, columns);
    return conversion_ ? conversion_(stored) : stored;
}

StoredMatrix Checkpoint::unconverted_matrix(const std::string& module, int rows,
                                            int columns) const {
    const auto layout = std::make_shared<const MatrixLayout>(matrix_layout(module, rows, columns));
    return {module, layout->shape,
            [layout](int first, int count, MatrixBand& band) { layout->read(first, count, band); }};
}

std::vector<float> Checkpoint::array(const std::string& tensor, const TensorShape& shape) const {
    const StoredTensor& stored = array_layout(tensor, shape);
    const std::uint64_t count = stored.bytes / value_bytes(*plain_format(stored), 1);
    if (!std::in_range<int>(count)) {
        stored.reject(fmt::format("holds {} values, too many for an array", count));
    }
    return read_floats(stored, 0, static_cast<int>(count));
}

std::vector<float> Checkpoint::vector(const std::string& tensor, int size) const {
    return array(tensor, {size});
}

std::vector<std::int32_t> Checkpoint::integers(const std::string& tensor,
                                               const TensorShape& shape) const {
    const StoredTensor& stored = integers_layout(tensor, shape);
    if (stored.dtype == "I32") {
        return read_whole<std::int32_t>(stored);
    }
    const std::vector<std::int64_t> wide = read_whole<std::int64_t>(stored);
    for (const std::int64_t value : wide) {
        if (!std::in_range<std::int32_t>(value)) {
            stored.reject(fmt::format("holds {}, which does not fit 32 bits", value));
        }
    }
    return {wide.begin(), wide.end()};
}

MatrixLayout Checkpoint::matrix_layout(const std::string& module, int rows, int columns) const {
    const TensorShape wanted = {rows, columns};
    const StoredTensor* weight = find_weight(module);
    if (weight != nullptr && weight->shape.size() != 2) {
        weight->reject(fmt::format("has shape {}, but config.json implies {}",
                                   format_shape(weight->shape), format_shape(wanted)));
    }

    MatrixLayout layout = matrix_layout(module);
    const TensorShape found = {layout.shape.rows, layout.shape.columns};
    if (found != wanted) {
        const TensorShape& stored = layout.values.shape;
        const std::string packing =
            fmt::format(" ({}, packed as {})", name_of(layout.shape.format), format_shape(stored));
        layout.values.reject(fmt::format("has shape {}{}, but config.json implies {}",
                                         format_shape(found), stored == found ? "" : packing,
                                         format_shape(wanted)));
    }
    return layout;
}

MatrixLayout Checkpoint::matrix_layout(const std::string& module) const {
    const auto find_part = [&](const std::string& part) {
        return part == "weight" ? find_weight(module) : find(module + "." + part);
    };
    std::optional<MatrixLayout> layout = detect_layout(find_part, quantization_);
    if (!layout) {
        fail_missing(module + ".weight");
    }
    return std::move(*layout);
}

const StoredTensor& Checkpoint::array_layout(const std::string& tensor,
                                             const TensorShape& shape) const {
    const StoredTensor& stored = tensor_of_shape(tensor, shape);
    if (!plain_format(stored)) {
        stored.reject(fmt::format("is {}, but must be F32, F16 or BF16", stored.dtype));
    }
    return stored;
}

const StoredTensor& Checkpoint::vector_layout(const std::string& tensor, int size) const {
    return array_layout(tensor, {size});
}

const StoredTensor& Checkpoint::integers_layout(const std::string& tensor,
                                                const TensorShape& shape) const {
    const StoredTensor& stored = tensor_of_shape(tensor, shape);
    if (stored.dtype != "I32" && stored.dtype != "I64") {
        stored.reject(fmt::format("is {}, but must be I32 or I64", stored.dtype));
    }
    return stored;
}

std::uint64_t Checkpoint::total_bytes() const {
    std::uint64_t total = 0;
    for (const StoredTensor& tensor : tensors()) {
        total += tensor.bytes;
    }
    return total;
}

std::vector<std::string> Checkpoint::dead_exclude_patterns() const {
    std::vector<std::string_view> names;
    // Every model has this module, though one with tied embeddings stores nothing for it.
    std::set<std::string> others = {"lm_head.weight"};
    for (const StoredTensor& tensor : tensors()) {
        names.emplace_back(tensor.name);
        if (!tensor.stack.empty()) {
            others.insert(tensor.stack);
        }
        if (std::optional<std::string> name = name_in_engines(tensor.name)) {
            others.insert(std::move(*name));
        }
    }
    const auto first_other = names.insert(names.end(), others.begin(), others.end());
    std::ranges::inplace_merge(names, first_other);

    std::vector<std::string> dead;
    for (const std::string& pattern : quantization_.exclude_patterns) {
        if (!pattern_matches_any(pattern, names)) {
            dead.push_back(pattern);
        }
    }
    return dead;
}

const StoredTensor* Checkpoint::find_weight(const std::string& module) const {
    const StoredTensor* weight = find(module + ".weight");
    return weight != nullptr ? weight : find(module);
}

const StoredTensor& Checkpoint::tensor_of_shape(const std::string& tensor,
                                                const TensorShape& shape) const {
    const StoredTensor* stored = find(tensor);
    if (stored == nullptr) {
        fail_missing(tensor);
    }
    if (without_ones(stored->shape) != without_ones(shape)) {
        stored->reject(fmt::format("has shape {}, but config.json implies {}",
                                   format_shape(stored->shape), format_shape(shape)));
    }
    return *stored;
}

void Checkpoint::fail_missing(const std::string& tensor) const {
    fail("{}: tensor {} is missing, though config.json calls for it", folder_.string(), tensor);
}

}  // namespace halfbyte
