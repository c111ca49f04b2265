#include "model/quantization/at_load.h"

#include <map>

#include "base/error.h"
#include "base/format_bytes.h"
#include "base/log.h"
#include "checkpoint/encode/convert.h"
#include "model/quantization/plan.h"

namespace halfbyte {
namespace {

using enum WeightFormat;

WeightFormat dense_format(const ModelConfig& config, const WeightSpec& spec, WeightFormat stored,
                          WeightFormat wanted) {
    // Rounding would flip the choices of routers and indexers, and a gate's error would build up in
    // its state; all are small anyway. A token reads one row of the embeddings, unless they are
    // also the output head.
    const bool is_head = spec.role == WeightRole::output_head ||
                         (spec.role == WeightRole::embedding && config.tied_embeddings);
    if (is_head) {
        return int8;  // in 4 bits it would move every logit directly
    }
    const bool stays = spec.role == WeightRole::router || spec.role == WeightRole::indexer ||
                       spec.role == WeightRole::gate || spec.role == WeightRole::embedding;
    return stays ? stored : wanted;
}

WeightFormat format_to_load(const ModelConfig& config, const WeightSpec& spec, WeightFormat stored,
                            const LoadQuantization& wanted) {
    if (wanted.format == mxfp4 && is_quantized_by_default(config, spec)) {
        if (stored == nvfp4) {
            fail(
                "--quantization mxfp4: {} is stored as NVFP4, and rounding it again would only "
                "lose accuracy; leave the flag out",
                spec.name);
        }
        return mxfp4;
    }
    return wanted.dense && !is_quantized(stored) ? dense_format(config, spec, stored, *wanted.dense)
                                                 : stored;
}

}  // namespace

void quantize_at_load(Checkpoint& checkpoint, const ModelConfig& config,
                      const LoadQuantization& wanted) {
    if (!wanted.format && !wanted.dense) {
        return;
    }
    std::map<std::string, WeightFormat> formats;
    bool stored_as_stated = false;
    std::string rounded_twice;
    std::uint64_t bytes_before = 0;
    std::uint64_t bytes_after = 0;
    for (const WeightSpec& spec : stored_weights(config, checkpoint)) {
        if (!spec.is_matrix()) {
            continue;
        }
        const MatrixShape shape =
            checkpoint.matrix_layout(spec.name, spec.rows, spec.columns).shape;
        const WeightFormat format = format_to_load(config, spec, shape.format, wanted);
        stored_as_stated = stored_as_stated || shape.format == wanted.format;
        if (shape.format == int4 && format == mxfp4) {
            rounded_twice = spec.name;
        }
        if (format != shape.format) {
            formats[spec.name] = format;
            bytes_before += shape.rows * shape.row_bytes();
            bytes_after += shape.rows * in_format(shape, format).row_bytes();
        }
    }
    if (wanted.format && wanted.format != mxfp4 && !stored_as_stated) {
        fail(
            "--quantization names {}, but no weight of this checkpoint is stored so. Leave the "
            "flag out to serve the weights as they are, or quantize at load with --quantization "
            "mxfp4 or --dense-quantization int8",
            name_of(*wanted.format));
    }
    if (formats.empty()) {
        return;
    }

    if (!rounded_twice.empty()) {
        warn_of_rounding_int4(rounded_twice);
    }
    log_info("Quantizing {} matrices at load, from {} to {}", formats.size(),
             format_bytes(bytes_before), format_bytes(bytes_after));
    checkpoint.convert_matrices([formats = std::move(formats)](const StoredMatrix& stored) {
        const auto found = formats.find(stored.name);
        return found == formats.end() ? stored
                                      : converted(stored, found->second, ScaleRule::least_error);
    });
}

}  // namespace halfbyte
