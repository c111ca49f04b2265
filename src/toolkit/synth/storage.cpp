#include "toolkit/synth/storage.h"

#include <bit>
#include <cmath>
#include <string>

#include "base/error.h"
#include "base/numbers.h"
#include "base/rounding.h"
#include "base/strings.h"

namespace halfbyte {
namespace {

using Tensors = std::vector<RandomTensor>;
using Drawn = RandomTensor::Content;

/// The embedding has unit variance and the residual branches are damped. Tokens then stay distinct
/// from layer to layer, which is what spreads them over the experts.
double deviation_of(const WeightSpec& spec) {
    if (spec.role == WeightRole::embedding) {
        return 1;
    }
    const std::string last = spec.name.substr(spec.name.rfind('.') + 1);
    double gain = 1;
    if (is_among(last, {"o_proj", "out_proj", "wo_b"})) {
        gain = 0.3;
    } else if (is_among(last, {"down_proj", "w2"})) {
        gain = 0.5;
    }
    return gain / std::sqrt(spec.columns);
}

/// With E8M0, the value must be a power of two.
RandomTensor filled(const TensorInfo& info, double value) {
    const auto narrow = static_cast<float>(value);
    std::uint64_t word = 0;
    if (info.dtype == "F32") {
        word = std::bit_cast<std::uint32_t>(narrow) * 0x0000000100000001U;
    } else if (info.dtype == "BF16") {
        word = to_bf16(narrow) * 0x0001000100010001U;
    } else {
        const std::uint8_t code =
            info.dtype == "F8_E4M3" ? to_e4m3(narrow) : 127 + std::ilogb(narrow);
        word = code * 0x0101010101010101U;
    }
    return {.info = info, .word = word};
}

class Storage {
public:
    Storage(const ModelConfig& config, const QuantizationConfig& quantization)
        : config_(config),
          quantization_(quantization),
          as_deepseek_(config.compressed.has_value()) {}

    Tensors of(const WeightSpec& spec, WeightFormat format) const {
        Tensors tensors = spec.is_matrix() ? of_matrix(spec, format) : Tensors{of_array(spec)};
        const bool is_expert = spec.name.find(".experts.") != std::string::npos;
        const bool stacks = quantization_.interleaves_experts ||
                            (config_.model_type.starts_with("qwen3_5") && tensors.size() == 1);
        return is_expert && stacks ? stacked(std::move(tensors), spec) : tensors;
    }

private:
    bool is_float32(const WeightSpec& spec) const {
        if (spec.role == WeightRole::router || as_deepseek_) {
            return spec.role != WeightRole::norm;
        }
        const bool is_of_decay = spec.name.ends_with(".A_log") || spec.name.ends_with(".dt_bias");
        const bool is_of_streams = spec.role == WeightRole::stream_mixing && spec.sides.empty();
        return config_.streams && (is_of_decay || is_of_streams);
    }

    RandomTensor of_array(const WeightSpec& spec) const {
        if (spec.choices > 0) {
            return {.info = {spec.name, "I64", spec.array_shape()},
                    .content = Drawn::choices,
                    .word = static_cast<std::uint64_t>(spec.choices)};
        }
        const TensorInfo info = {spec.name, is_float32(spec) ? "F32" : "BF16", spec.array_shape()};
        if (spec.role != WeightRole::gate && spec.role != WeightRole::stream_mixing) {
            return filled(info, spec.role == WeightRole::norm ? 1 - spec.offset : 0);
        }
        if (spec.name.ends_with("_scale")) {
            return filled(info, 0.5);
        }
        if (spec.name.ends_with(".dt_bias")) {
            return {info, Drawn::values, 1, -4};  // so a state remembers some tens of tokens
        }
        // The rows of a convolution's taps, or of the streams' projection, are weights of a sum.
        const bool sums = spec.transposed || spec.name.ends_with("_fn");
        return {info, Drawn::values, sums ? 1 / std::sqrt(info.shape.back()) : 0.5};
    }

    Tensors of_matrix(const WeightSpec& spec, WeightFormat format) const {
        const std::string name = spec.tensor_name();
        const double deviation = deviation_of(spec);
        const auto narrowed = [&](int columns_in_one) {
            return TensorShape{spec.rows, spec.columns / columns_in_one};
        };

        switch (format) {
            case WeightFormat::fp8:
                return in_fp8(spec, deviation);
            case WeightFormat::mxfp4:
                return {{{name, as_deepseek_ ? "I8" : "U8", narrowed(2)}, Drawn::fp4_codes},
                        {{as_deepseek_ ? spec.name + ".scale" : name + "_scale",
                          as_deepseek_ ? "F8_E8M0" : "U8", narrowed(kMxBlock)},
                         Drawn::mxfp4_exponents,
                         deviation}};
            case WeightFormat::nvfp4:
                return {{{name, "U8", narrowed(2)}, Drawn::fp4_codes},
                        filled({name + "_scale", "F8_E4M3", narrowed(kNvBlock)}, 1),
                        filled({name + "_scale_2", "F32"}, deviation / fp4_code_deviation())};
            case WeightFormat::int4:
                return {{{name + "_packed", "I32", narrowed(8)}, Drawn::int4_codes},
                        filled({name + "_scale", "BF16", narrowed(kMxBlock)},
                               deviation / int4_code_deviation()),
                        {.info = {name + "_shape", "I32", {2}},
                         .word = static_cast<std::uint64_t>(spec.columns) << 32 | spec.rows}};
            default:
                return {{{name, "BF16", narrowed(1)}, Drawn::values, deviation}};
        }
    }

    Tensors in_fp8(const WeightSpec& spec, double deviation) const {
        constexpr double kLeastCodeDeviation = 32;  // at twice this, the tails still fit E4M3
        const double scale = std::ldexp(1.0, std::ilogb(deviation / kLeastCodeDeviation));
        const std::string name = spec.tensor_name();
        const TensorShape blocks = {divide_up(spec.rows, quantization_.block_rows),
                                    divide_up(spec.columns, quantization_.block_columns)};

        return {{{name, "F8_E4M3", {spec.rows, spec.columns}}, Drawn::values, deviation / scale},
                filled(as_deepseek_ ? TensorInfo{spec.name + ".scale", "F8_E8M0", blocks}
                                    : TensorInfo{name + "_scale_inv", "F32", blocks},
                       scale)};
    }

    /// The first expert's gate and down tensors grow into stacks, and the others need none. All of
    /// a stack's values are alike, so their order does not matter.
    Tensors stacked(Tensors tensors, const WeightSpec& spec) const {
        const std::size_t number = spec.name.find(".experts.0.");
        if (number == std::string::npos || spec.name.find(".up_proj") != std::string::npos) {
            return {};
        }
        const bool is_gate = spec.name.find(".gate_proj") != std::string::npos;
        const std::string stack = spec.name.substr(0, number) +
                                  (is_gate ? ".experts.gate_up_proj" : ".experts.down_proj");

        for (RandomTensor& tensor : tensors) {
            TensorShape& shape = tensor.info.shape;
            shape.insert(shape.begin(), config_.moe->experts);
            shape[1] *= is_gate ? 2 : 1;
            tensor.info.name = stack;

            if (!spec.is_matrix()) {
                tensor.info.name += "_bias";
            } else if (tensor.content == Drawn::fp4_codes) {
                tensor.info.name += "_blocks";
                shape = {shape[0], shape[1], spec.columns / kMxBlock, kMxBlock / 2};
            } else if (tensor.content == Drawn::mxfp4_exponents) {
                tensor.info.name += "_scales";
            } else if (quantization_.interleaves_experts) {
                std::swap(shape[1], shape[2]);
            }
        }
        return tensors;
    }

    const ModelConfig& config_;
    const QuantizationConfig& quantization_;
    bool as_deepseek_;  // DeepSeek-V4, whose scales have their own name and type
};

}  // namespace

Tensors plan_tensors(const ModelConfig& config, std::span<const WeightSpec> table,
                     std::span<const WeightFormat> formats,
                     const QuantizationConfig& quantization) {
    const Storage storage(config, quantization);
    Tensors tensors;
    for (std::size_t i = 0; i < table.size(); ++i) {
        const WeightSpec& spec = table[i];
        const bool is_stackable =
            formats[i] <= WeightFormat::bf16 || formats[i] == WeightFormat::mxfp4;
        if (quantization.interleaves_experts && spec.role == WeightRole::routed_expert &&
            !is_stackable) {
            fail("experts in gpt-oss's stacks must be MXFP4 or BF16, not {}", name_of(formats[i]));
        }
        for (RandomTensor& tensor : storage.of(spec, formats[i])) {
            tensors.push_back(std::move(tensor));
        }
    }
    return tensors;
}

}  // namespace halfbyte
