#include "toolkit/quantize/quantize.h"

#include <algorithm>
#include <utility>

#include "base/format_bytes.h"
#include "base/log.h"
#include "base/system.h"
#include "checkpoint/encode/convert.h"
#include "toolkit/quantize/earlier_shards.h"
#include "toolkit/quantize/write_matrix.h"

namespace halfbyte {

namespace fs = std::filesystem;

Quantizer::Quantizer(fs::path input, QuantizeOptions options)
    : input_(std::move(input)),
      options_(std::move(options)),
      config_(read_model_config(input_ / "config.json")),
      checkpoint_(input_),
      plan_(plan_quantization(config_, checkpoint_, options_.rules)) {
    if (options_.calibration_file.empty()) {
        return;
    }
    if (std::ranges::none_of(plan_.matrices, can_be_calibrated)) {
        fail(
            "calibration would change nothing: it serves experts and MLPs that become MXFP4, "
            "outside the MTP layer, and not those that are stored so already");
    }
    find_kernels(options_.kernels);
    text_ = read_calibration_text(options_.calibration_file, input_, plan_.config,
                                  options_.calibration_tokens, options_.calibration_length);
}

CalibrationReport Quantizer::run(const fs::path& folder) const {
    if (std::error_code absent; fs::equivalent(input_, folder, absent)) {
        fail("{}: is the input, which is never overwritten; give a new or empty folder",
             folder.string());
    }
    if (const std::uint64_t bytes = calibration_bytes(plan_, count_tokens(text_));
        !text_.empty() && bytes > available_memory()) {
        fail("calibration needs {} of memory, but only {} is free; lower --calibration-tokens",
             format_bytes(bytes), format_bytes(available_memory()));
    }
    PartialOutput output(folder, settings(), plan_.output_tensors(checkpoint_),
                         options_.max_shard_bytes, side_files(input_, plan_),
                         std::bind_front(inherit_from_version_1, std::cref(*this)),
                         plan_.interleaves_experts);
    if (output.tensors_done() > 0) {
        log_info("Resuming: {} tensors are done", output.tensors_done());
    }
    move_kept_tensors(folder, output, options_.should_stop);

    Steps steps(output, options_.should_stop);
    ThreadPool pool(options_.threads);
    stream(output, steps, pool);

    CalibrationReport report;
    if (!text_.empty()) {
        report = calibrate(plan_, checkpoint_, text_, {find_kernels(options_.kernels), pool},
                           output, steps);
    }
    steps.save();
    output.finish();
    return report;
}

RunSettings Quantizer::settings() const {
    return {
        {"input files", digest_of_input(input_, checkpoint_)},
        {kPatternsSetting, digest_of_formats(plan_)},
        {"--method", options_.scale_rule == ScaleRule::even ? "rtn" : "search"},
        {"shard size", std::to_string(options_.max_shard_bytes)},
        {kTextSetting, digest_of_text(text_)},
        {"CPU kernels", text_.empty() ? "any" : find_kernels(options_.kernels).name},
    };
}

bool Quantizer::awaits_calibration(const PlannedMatrix& matrix) const {
    return !text_.empty() && can_be_calibrated(matrix);
}

StoredMatrix Quantizer::as_planned(const PlannedMatrix& matrix) const {
    const WeightSpec& spec = matrix.spec;
    const StoredMatrix source = checkpoint_.matrix(spec.name, spec.rows, spec.columns);
    return matrix.is_converted ? converted(source, matrix.shape.format, options_.scale_rule)
                               : checked(source);
}

void Quantizer::stream(const PartialOutput& output, Steps& steps, ThreadPool& pool) const {
    std::uint64_t total_bytes = 0;
    for (const PlannedMatrix& matrix : plan_.matrices) {
        total_bytes += awaits_calibration(matrix) ? 0 : matrix.source.values.bytes;
    }
    Progress progress("Quantizing", total_bytes);

    for (const WeightSpec& spec : plan_.vectors) {
        steps.take(spec.name, [&] {
            if (spec.choices == 0) {
                checkpoint_.array(spec.name, spec.array_shape());  // fails unless it is finite
            }
            output.copy(find_array(checkpoint_, spec), spec.name);
        });
    }
    for (const StoredTensor& extra : plan_.extras) {
        steps.take(extra.name, [&] { output.copy(extra, extra.name); });
    }
    for (const PlannedMatrix& matrix : plan_.widened_extras) {
        steps.take(matrix.spec.tensor_name(),
                   [&] { write_matrix(as_planned(matrix), matrix, output, pool, [](int) {}); });
    }
    for (const PlannedMatrix& matrix : plan_.matrices) {
        if (awaits_calibration(matrix)) {
            continue;
        }
        const std::uint64_t bytes = matrix.source.values.bytes;
        const bool taken = steps.take(matrix.spec.tensor_name(), [&] {
            write_matrix(as_planned(matrix), matrix, output, pool,
                         [&](int rows) { progress.add(bytes / matrix.spec.rows * rows); });
        });
        progress.skip(taken ? 0 : static_cast<std::int64_t>(bytes));
    }
}

}  // namespace halfbyte
