#include <algorithm>
#include <array>

#include "base/error.h"
#include "checkpoint/expert_views.h"
#include "checkpoint/matrix_layout.h"

namespace halfbyte {
namespace {

constexpr std::string_view kExpertsPart = ".experts.";
constexpr std::string_view kGateAndUp = "gate_up_proj";

/// One of the stacks that a projection has.
struct StackPart {
    std::string_view suffix;
    std::string_view part;  // its name in a single expert
    std::size_t rank;
    const char* layout;
};

constexpr auto kStackParts = std::to_array<StackPart>({
    {"_blocks", "weight", 4, "[experts, rows, columns / 32, 16]"},
    {"_scales", "weight_scale", 3, "[experts, rows, columns / 32]"},
    {"_bias", "bias", 2, "[experts, rows]"},
    {"", "weight", 3, "[experts, columns, rows]"},  // transformers' unquantized weights
});

/// The first expert of a stack, with a row for each output.
StoredTensor first_expert(const StoredTensor& stack, const StackPart& part) {
    const TensorShape& shape = stack.shape;
    if (shape.size() != part.rank || std::ranges::count(shape, 0) > 0) {
        stack.reject(fmt::format("has shape {}, but this stack of gpt-oss's experts is {}",
                                 format_shape(shape), part.layout));
    }
    StoredTensor expert = stack;
    expert.stack = stack.name;
    expert.shape.erase(expert.shape.begin());
    expert.bytes /= shape[0];

    if (part.suffix == "_blocks") {
        expert.shape = {shape[1], shape[2] * shape[3]};
    } else if (part.suffix.empty()) {
        const std::optional<WeightFormat> format = plain_format(stack);
        if (!format) {
            stack.reject(
                fmt::format("is {}, but a transposed stack must be F32, F16 or BF16", stack.dtype));
        }
        expert.shape = {shape[2], shape[1]};
        expert.row_stride = value_bytes(*format, 1);
        expert.column_stride = value_bytes(*format, shape[2]);
    }
    return expert;
}

bool is_one_value(const StoredTensor& tensor) {
    return std::ranges::count(tensor.shape, 1) == std::ssize(tensor.shape);
}

/// The even rows, or the odd ones. One value, such as a whole matrix's scale, belongs to both.
StoredTensor every_other_row(StoredTensor both, int first) {
    if (is_one_value(both)) {
        return both;
    }
    const std::int64_t rows = both.shape[0];
    if (both.bytes == 0 || rows % 2 != 0 || both.implied_bytes() != both.bytes ||
        both.bytes % rows != 0) {
        both.reject(fmt::format("is {} {}, which is no whole pairs of a gate row and an up row",
                                both.dtype, format_shape(both.shape)));
    }
    const std::uint64_t stride = both.row_stride != 0 ? both.row_stride : both.bytes / rows;
    both.shape[0] /= 2;
    both.bytes /= 2;
    both.offset += first * stride;
    both.row_stride = 2 * stride;
    return both;
}

/// `expert` is such as "model.layers.0.mlp.experts.3.".
void add_gate_and_up(const StoredTensor& both, std::string_view expert, std::string_view part,
                     std::vector<StoredTensor>& views) {
    for (const int first : {0, 1}) {
        views.push_back(every_other_row(both, first));
        views.back().name = fmt::format("{}{}_proj.{}", expert, first == 0 ? "gate" : "up", part);
    }
}

void add_stack(const StoredTensor& stack, std::string_view experts, std::string_view projection,
               const StackPart& part, std::vector<StoredTensor>& views) {
    StoredTensor view = first_expert(stack, part);
    check_room_for_views(stack, stack.shape[0], views);

    for (std::int64_t index = 0; index < stack.shape[0]; ++index) {
        const std::string expert = fmt::format("{}{}.", experts, index);
        view.name = fmt::format("{}{}.{}", expert, projection, part.part);
        view.offset = stack.offset + index * view.bytes;
        if (projection == kGateAndUp) {
            add_gate_and_up(view, expert, part.part, views);
        } else {
            views.push_back(view);
        }
    }
}

/// Quark stores each expert by itself, as "experts.3.gate_up_proj.weight" and so on.
bool add_single(const StoredTensor& tensor, const FolderContents& contents,
                std::vector<StoredTensor>& views) {
    const std::size_t dot = tensor.name.rfind('.');
    const std::string module = tensor.name.substr(0, dot);
    if (!module.ends_with(kGateAndUp)) {
        return false;
    }
    // A scale for a block of rows would be dealt out as if it were one row's.
    const StoredTensor* weight = contents.find(module + ".weight");
    if (!is_one_value(tensor) &&
        (weight == nullptr || weight->shape.empty() || weight->shape[0] != tensor.shape[0])) {
        tensor.reject(fmt::format("has shape {}, which is not a row for each row of {}.weight",
                                  format_shape(tensor.shape), module));
    }

    StoredTensor both = tensor;
    both.stack = tensor.name;
    add_gate_and_up(both, module.substr(0, module.size() - kGateAndUp.size()),
                    tensor.name.substr(dot + 1), views);
    return true;
}

}  // namespace

bool add_interleaved_views(const StoredTensor& tensor, const FolderContents& contents,
                           std::vector<StoredTensor>& views) {
    const std::string_view name = tensor.name;
    const std::size_t at = name.find(kExpertsPart);
    if (at == std::string_view::npos) {
        return false;
    }
    const std::string_view experts = name.substr(0, at + kExpertsPart.size());
    const std::string_view ending = name.substr(experts.size());

    for (const std::string_view projection : {kGateAndUp, std::string_view("down_proj")}) {
        for (const StackPart& part : kStackParts) {
            if (ending.starts_with(projection) && ending.substr(projection.size()) == part.suffix) {
                add_stack(tensor, experts, projection, part, views);
                return true;
            }
        }
    }
    return add_single(tensor, contents, views);
}

}  // namespace halfbyte
