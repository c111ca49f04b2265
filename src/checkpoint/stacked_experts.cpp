#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"
#include "checkpoint/expert_views.h"

namespace halfbyte {
namespace {

struct StackKind {
    std::string_view ending;                     // of the weight's name
    std::span<const std::string_view> matrices;  // each has an equal run of an expert's rows
};

constexpr auto kGateThenUp = std::to_array<std::string_view>({"gate_proj", "up_proj"});
constexpr auto kDownAlone = std::to_array<std::string_view>({"down_proj"});

constexpr auto kStackKinds = std::to_array<StackKind>({
    {".experts.gate_up_proj", kGateThenUp},  // transformers 5
    {".experts.down_proj", kDownAlone},
    {".input_linear.weight", kGateThenUp},  // Granite
    {".output_linear.weight", kDownAlone},
});

/// What follows a weight's name in those of its tensors.
constexpr auto kStackSuffixes =
    std::to_array<std::string_view>({"", "_packed", "_scale", "_scale_inv"});

struct Stack {
    const StoredTensor& tensor;
    const StackKind& kind;
    std::string parent;
    std::string_view suffix;

    bool holds_scales() const { return suffix.starts_with("_scale"); }
    std::int64_t matrices() const { return std::ssize(kind.matrices); }
};

/// A stack is `experts` times `cuts` pieces of this shape, end to end.
struct Pieces {
    std::int64_t experts = 0;
    std::int64_t cuts = 1;  // 1 if all of an expert's matrices share its piece
    TensorShape shape;
    bool one_for_all = false;  // there is only one piece, which all the experts share
};

std::optional<Stack> as_stack(const StoredTensor& tensor) {
    for (const std::string_view suffix : kStackSuffixes) {
        std::string_view name = tensor.name;
        if (!name.ends_with(suffix)) {
            continue;
        }
        name.remove_suffix(suffix.size());
        for (const StackKind& kind : kStackKinds) {
            if (name.ends_with(kind.ending)) {
                name.remove_suffix(kind.ending.size());
                return Stack{tensor, kind, std::string(name), suffix};
            }
        }
    }
    return std::nullopt;
}

Pieces pieces_of_weights(const StoredTensor& weights, std::int64_t matrices) {
    const TensorShape& shape = weights.shape;
    if (shape.size() != 3 || std::ranges::count(shape, 0) > 0 || shape[1] % matrices != 0) {
        weights.reject(fmt::format("has shape {}, but a stack of experts is [experts, {}, columns]",
                                   format_shape(shape),
                                   matrices > 1 ? "gate rows + up rows" : "rows"));
    }
    return {shape[0], matrices, {shape[1] / matrices, shape[2]}};
}

Pieces pieces_of_scales(const Stack& stack, const FolderContents& contents, int block_rows) {
    const StoredTensor& scales = stack.tensor;
    const std::string name = stack.parent + std::string(stack.kind.ending);
    const StoredTensor* packed = contents.find(name + "_packed");
    const StoredTensor* stored = packed != nullptr ? packed : contents.find(name);
    if (stored == nullptr) {
        scales.reject(fmt::format("has no weight {} to scale", name));
    }
    const Pieces weights = pieces_of_weights(*stored, stack.matrices());
    const std::int64_t weight_rows = weights.cuts * weights.shape.front();

    TensorShape shape = scales.shape;
    if (std::ranges::count(shape, 1) == std::ssize(shape)) {
        return {.experts = weights.experts, .one_for_all = true};
    }
    if (shape.size() == 2 && shape.front() == weights.experts * weight_rows) {
        shape.front() = weight_rows;  // Quark runs the experts' rows together
    } else if (!shape.empty() && shape.front() == weights.experts) {
        shape.erase(shape.begin());
    } else {
        scales.reject(fmt::format("has shape {}, but its weight holds {} experts",
                                  format_shape(shape), weights.experts));
    }
    if (shape.empty() || shape.front() == 1 || weights.cuts == 1) {
        return {weights.experts, 1, shape};
    }

    // A block of rows that lay across two matrices would give one of them the wrong scales.
    if (shape.front() != weight_rows &&
        (weights.shape.front() % block_rows != 0 || shape.front() % weights.cuts != 0)) {
        scales.reject(fmt::format(
            "has shape {}, which does not divide between the rows of gate_proj and of up_proj",
            format_shape(scales.shape)));
    }
    shape.front() /= weights.cuts;
    return {weights.experts, weights.cuts, shape};
}

void add_views(const Stack& stack, const Pieces& pieces, std::vector<StoredTensor>& views) {
    const StoredTensor& tensor = stack.tensor;
    const auto& [experts, cuts, shape, one_for_all] = pieces;
    check_room_for_views(tensor, experts, views);

    StoredTensor view = tensor;
    view.stack = tensor.name;
    view.shape = shape;
    view.bytes = one_for_all ? tensor.bytes : tensor.bytes / experts / cuts;
    if (view.implied_bytes() != view.bytes) {
        tensor.reject(fmt::format("is {} {}, whose experts do not lie in whole bytes", tensor.dtype,
                                  format_shape(tensor.shape)));
    }

    for (std::int64_t expert = 0; expert < experts; ++expert) {
        for (std::int64_t matrix = 0; matrix < stack.matrices(); ++matrix) {
            view.name = fmt::format("{}.experts.{}.{}.weight{}", stack.parent, expert,
                                    stack.kind.matrices[matrix], stack.suffix);
            const std::int64_t piece = one_for_all ? 0 : expert * cuts + matrix % cuts;
            view.offset = tensor.offset + piece * view.bytes;
            views.push_back(view);
        }
    }
}

/// For stacks of [expert, row, column], and their scales. False if the tensor is neither.
bool add_stacked_views(const StoredTensor& tensor, const FolderContents& contents, int block_rows,
                       std::vector<StoredTensor>& views) {
    const std::optional<Stack> stack = as_stack(tensor);
    if (stack) {
        const Pieces pieces = stack->holds_scales() ? pieces_of_scales(*stack, contents, block_rows)
                                                    : pieces_of_weights(tensor, stack->matrices());
        add_views(*stack, pieces, views);
    }
    return stack.has_value();
}

}  // namespace

void check_room_for_views(const StoredTensor& stack, std::int64_t experts,
                          const std::vector<StoredTensor>& views) {
    // Each view copies these. Real names have about 80 bytes.
    constexpr std::size_t kMaxDescription = 256;
    if (stack.name.size() + stack.dtype.size() + stack.shape.size() * sizeof(std::int64_t) >
        kMaxDescription) {
        stack.reject(
            fmt::format("is a stack of experts whose name, type and shape take more than {} bytes",
                        kMaxDescription));
    }

    constexpr std::int64_t kMaxViews = 1 << 21;  // the largest models need 300,000
    if (experts > (kMaxViews - std::ssize(views)) / 2) {
        stack.reject(fmt::format("brings the experts' tensors past the limit of {}", kMaxViews));
    }
}

void unstack_experts(FolderContents& contents, const QuantizationConfig& quantization) {
    std::vector<StoredTensor> tensors;
    std::vector<StoredTensor> views;
    for (const StoredTensor& tensor : contents.tensors) {
        try {
            if (quantization.interleaves_experts
                    ? add_interleaved_views(tensor, contents, views)
                    : add_stacked_views(tensor, contents, quantization.block_rows, views)) {
                continue;
            }
        } catch (const Error& error) {
            contents.problems.emplace_back(error.what());
        }
        tensors.push_back(tensor);
    }
    if (views.empty()) {
        return;
    }

    std::ranges::move(views, std::back_inserter(tensors));
    std::ranges::stable_sort(tensors, {}, &StoredTensor::name);
    if (const auto twice = std::ranges::adjacent_find(tensors, {}, &StoredTensor::name);
        twice != tensors.end()) {
        contents.problems.push_back(fmt::format("{}: tensor {} is stored twice, once as part of {}",
                                                twice[1].file->path().string(), twice->name,
                                                twice[1].stack));
    }
    contents.tensors = std::move(tensors);
}

}  // namespace halfbyte
