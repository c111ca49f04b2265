#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"
#include "base/rounding.h"
#include "base/strings.h"
#include "checkpoint/matrix_layout.h"

namespace halfbyte {
namespace {

constexpr std::int64_t kMaxSide = 1 << 29;

[[noreturn]] void refuse(const StoredTensor& tensor, std::string_view format) {
    tensor.reject(
        fmt::format("is stored as {}, which is not supported; {}", format, kSupportedFormats));
}

/// Each of these formats has a tensor that gives it away.
void refuse_other_quantizations(const FindPart& find) {
    static constexpr auto kTelltales = std::to_array<std::pair<const char*, const char*>>({
        {"pre_quant_scale", "a quantization with rescaled inputs"},
        {"qweight", "GPTQ or AWQ"},
        {"weight.absmax", "bitsandbytes 4-bit"},
        {"SCB", "bitsandbytes 8-bit"},
        {"biases", "MLX quantization"},
        {"input_rotation", "a quantization with rotated inputs"},
    });
    for (const auto& [part, format] : kTelltales) {
        if (const StoredTensor* tensor = find(part)) {
            refuse(*tensor, format);
        }
    }
}

void detect_fp8_scales(MatrixLayout& layout, const QuantizationConfig& quantization) {
    const StoredTensor& scales = *layout.scales;
    MatrixShape& shape = layout.shape;
    if (!plain_format(scales) && !is_e8m0(scales)) {
        scales.reject(
            fmt::format("is {}, but FP8 scales must be F32, F16, BF16 or E8M0", scales.dtype));
    }

    const TensorShape blocks = {divide_up(shape.rows, quantization.block_rows),
                                divide_up(shape.columns, quantization.block_columns)};
    const bool may_be_by_row = scales.name.ends_with(".weight_scale");
    int block_columns = shape.columns;
    if (scales.shape == blocks) {
        layout.block_rows = quantization.block_rows;
        block_columns = quantization.block_columns;
    } else if (scales.shape.empty() || scales.shape == TensorShape{1} ||
               (may_be_by_row && scales.shape == TensorShape{1, 1})) {
        layout.block_rows = shape.rows;
    } else if (may_be_by_row && (scales.shape == TensorShape{shape.rows} ||
                                 scales.shape == TensorShape{shape.rows, 1})) {
        layout.block_rows = 1;
    } else {
        scales.reject(fmt::format("has shape {}, but a weight of {} in blocks of {} x {} needs {}",
                                  format_shape(scales.shape), format_shape(layout.values.shape),
                                  quantization.block_rows, quantization.block_columns,
                                  format_shape(blocks)));
    }

    if (block_columns < shape.columns && block_columns % 32 != 0) {
        scales.reject(
            fmt::format("scales blocks of {} columns, but weight_block_size is "
                        "supported only in multiples of 32",
                        block_columns));
    }
    shape.scale_columns = round_up(block_columns, 32);
}

void detect_fp8(MatrixLayout& layout, const QuantizationConfig& quantization) {
    if (quantization.declares_fnuz) {
        refuse(layout.values, "FP8 FNUZ according to config.json");
    }
    if (!layout.scales) {
        layout.values.reject(fmt::format(
            "is FP8, but its scale {0}_scale_inv (or {0}_scale) is missing", layout.values.name));
    }
    layout.shape.format = WeightFormat::fp8;
    detect_fp8_scales(layout, quantization);
}

void detect_tensor_scale(MatrixLayout& layout, const FindPart& find) {
    const StoredTensor* multiplier = find("weight_scale_2");
    const StoredTensor* stored = multiplier != nullptr ? multiplier : find("weight_global_scale");
    if (stored == nullptr) {
        layout.values.reject(
            "is NVFP4, but has neither a weight_scale_2 nor a weight_global_scale");
    }
    const std::optional<WeightFormat> format = plain_format(*stored);
    if (!format || stored->bytes != value_bytes(*format, 1)) {
        stored->reject(fmt::format("is {} {}, but must be one float", stored->dtype,
                                   format_shape(stored->shape)));
    }
    const float value = read_floats(*stored, 0, 1).front();
    if (multiplier == nullptr && value == 0) {
        stored->reject("is zero, yet divides the weight; it is damaged");
    }
    layout.tensor_scale = *stored;
    TensorScale& scale = layout.shape.tensor_scale;
    (multiplier != nullptr ? scale.multiplier : scale.divisor) = value;
}

void detect_fp4(MatrixLayout& layout, const FindPart& find) {
    const StoredTensor& values = layout.values;
    if (!layout.scales) {
        values.reject(fmt::format("is {}, as in MXFP4, but its scale {}.weight_scale is missing",
                                  values.dtype, values.name.substr(0, values.name.rfind('.'))));
    }
    const StoredTensor& scales = *layout.scales;
    MatrixShape& shape = layout.shape;
    if (scales.dtype == "F8_E4M3") {
        shape.format = WeightFormat::nvfp4;
        detect_tensor_scale(layout, find);
    } else if (is_e8m0(scales)) {
        shape.format = WeightFormat::mxfp4;
    } else {
        refuse(values, fmt::format("{} with {} scales", values.dtype, scales.dtype));
    }

    shape.columns *= values.dtype == "F4" ? 1 : 2;
    if (shape.columns % kMxBlock != 0) {
        values.reject(fmt::format("has shape {}, which is no whole number of blocks of {} codes",
                                  format_shape(values.shape), kMxBlock));
    }
    const TensorShape blocks = {shape.rows, shape.scales_per_row()};
    if (scales.shape != blocks) {
        scales.reject(fmt::format("has shape {}, but an {} weight stored as {} needs {}",
                                  format_shape(scales.shape), name_of(shape.format),
                                  format_shape(values.shape), format_shape(blocks)));
    }
}

/// compressed-tensors' words of eight codes, lowest first, are pairs in bytes as FP4's are.
void detect_int4(MatrixLayout& layout, const FindPart& find) {
    const StoredTensor& values = layout.values;
    for (const auto& [part, meaning] : {std::pair("weight_zero_point", "makes INT4 asymmetric"),
                                        std::pair("weight_g_idx", "reorders INT4's columns")}) {
        if (const StoredTensor* tensor = find(part)) {
            tensor->reject(fmt::format("{}, but {}", meaning, kSupportedIntegers));
        }
    }
    if (!layout.scales) {
        values.reject("holds packed integers, but its weight_scale is missing");
    }
    const StoredTensor& scales = *layout.scales;
    if (scales.dtype != "BF16") {
        scales.reject(fmt::format("is {}, but INT4 scales must be BF16", scales.dtype));
    }

    constexpr int kCodesInWord = 8;
    const std::int64_t columns = values.shape[1] * kCodesInWord;
    if (columns > kMaxSide || columns % kMxBlock != 0 ||
        scales.shape != TensorShape{values.shape[0], columns / kMxBlock}) {
        scales.reject(fmt::format("has shape {} for a weight packed as {}, but {}",
                                  format_shape(scales.shape), format_shape(values.shape),
                                  kSupportedIntegers));
    }
    layout.shape.format = WeightFormat::int4;
    layout.shape.columns = static_cast<int>(columns);
    if (const StoredTensor* stated_shape = find("weight_shape")) {
        layout.stated_shape = *stated_shape;
    }
}

}  // namespace

std::optional<MatrixLayout> detect_layout(const FindPart& find,
                                          const QuantizationConfig& quantization) {
    refuse_other_quantizations(find);
    const StoredTensor* packed = find("weight_packed");
    const StoredTensor* values = packed != nullptr ? packed : find("weight");
    if (values == nullptr) {
        return std::nullopt;
    }
    const auto is_side = [](std::int64_t size) { return size > 0 && size <= kMaxSide; };
    if (values->shape.size() != 2 || !std::ranges::all_of(values->shape, is_side)) {
        values->reject(
            fmt::format("has shape {}, which is not a matrix", format_shape(values->shape)));
    }

    MatrixLayout layout = {.values = *values};
    layout.shape.rows = static_cast<int>(values->shape[0]);
    layout.shape.columns = static_cast<int>(values->shape[1]);
    for (const char* part : {"scale", "weight_scale", "weight_scale_inv"}) {
        if (const StoredTensor* scales = find(part)) {
            layout.scales = *scales;
        }
    }

    if (const std::optional<WeightFormat> format = plain_format(*values)) {
        if (layout.scales) {
            values->reject(
                fmt::format("is {} yet has the scale {}, which may or may not be "
                            "applied already",
                            values->dtype, layout.scales->name));
        }
        layout.shape.format = *format;
    } else if (values->dtype == "F8_E4M3") {
        detect_fp8(layout, quantization);
    } else if (is_among(values->dtype, {"U8", "I8", "F4"})) {
        detect_fp4(layout, find);
    } else if (values == packed && values->dtype == "I32") {
        detect_int4(layout, find);
    } else {
        // This includes FNUZ, whose largest codes have no counterpart in OCP's E4M3.
        refuse(*values, values->dtype);
    }
    return layout;
}

}  // namespace halfbyte
