#include "checkpoint/checkpoint.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "checkpoint/exclude_patterns.h"

namespace halfbyte {
namespace {

/// Quark exports Granite's routers under the name that transformers gives them in memory.
void restore_router_names(std::vector<StoredTensor>& tensors) {
    for (StoredTensor& tensor : tensors) {
        if (tensor.name.ends_with(".block_sparse_moe.router.weight")) {
            tensor.name.insert(tensor.name.rfind('.'), ".layer");
        }
    }
    if (!std::ranges::is_sorted(tensors, {}, &StoredTensor::name)) {
        std::ranges::sort(tensors, {}, &StoredTensor::name);
    }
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
    try {
        if (std::error_code ignored; std::filesystem::exists(folder_ / "config.json", ignored)) {
            const ConfigReader config(folder_ / "config.json");
            quantization_ = read_quantization_config(config);
            std::ranges::copy(config.problems(), std::back_inserter(contents_.problems));
        }
    } catch (const Error& error) {
        contents_.problems.emplace_back(error.what());
    }
    restore_router_names(contents_.tensors);
    unstack_experts(contents_, quantization_);
}

bool Checkpoint::contains(const std::string& tensor) const {
    return find(tensor) != nullptr || find(tensor + "_packed") != nullptr;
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

std::vector<float> Checkpoint::vector(const std::string& tensor, int size) const {
    return read_floats(vector_layout(tensor, size), 0, size);
}

MatrixLayout Checkpoint::matrix_layout(const std::string& module, int rows, int columns) const {
    const TensorShape wanted = {rows, columns};
    const StoredTensor* weight = find(module + ".weight");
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
    const auto find_part = [&](const std::string& part) { return find(module + "." + part); };
    std::optional<MatrixLayout> layout = detect_layout(find_part, quantization_);
    if (!layout) {
        fail_missing(module + ".weight");
    }
    return std::move(*layout);
}

const StoredTensor& Checkpoint::vector_layout(const std::string& tensor, int size) const {
    const StoredTensor* stored = find(tensor);
    if (stored == nullptr) {
        fail_missing(tensor);
    }
    if (stored->shape != TensorShape{size}) {
        stored->reject(fmt::format("has shape {}, but config.json implies [{}]",
                                   format_shape(stored->shape), size));
    }
    if (stored->dtype != "BF16" && stored->dtype != "F16" && stored->dtype != "F32") {
        stored->reject(fmt::format("is {}, but a vector must be F32, F16 or BF16", stored->dtype));
    }
    return *stored;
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
    std::set<std::string_view> others = {"lm_head.weight"};
    for (const StoredTensor& tensor : tensors()) {
        names.emplace_back(tensor.name);
        if (!tensor.stack.empty()) {
            others.insert(tensor.stack);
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

void Checkpoint::fail_missing(const std::string& tensor) const {
    fail("{}: tensor {} is missing, though config.json calls for it", folder_.string(), tensor);
}

}  // namespace halfbyte
