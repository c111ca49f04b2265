#include "toolkit/quantize/run_settings.h"

#include <fmt/format.h>

#include <utility>

#include "base/files.h"
#include "base/fingerprint.h"

namespace halfbyte {

std::string digest_of_input(const std::filesystem::path& folder, const Checkpoint& checkpoint) {
    std::string words;
    const WeightsFile* last_file = nullptr;
    for (const StoredTensor& tensor : checkpoint.tensors()) {
        words +=
            fmt::format("{} {} {} {} ", tensor.name, tensor.dtype, tensor.offset, tensor.bytes);
        if (std::exchange(last_file, tensor.file.get()) != tensor.file.get()) {
            const auto written = std::filesystem::last_write_time(tensor.file->path());
            words += fmt::format("{} ", written.time_since_epoch().count());
        }
    }
    return fingerprint_of(words + read_text_file(folder / "config.json") + " ");
}

std::string digest_of_formats(const QuantizationPlan& plan) {
    std::string words;
    for (const PlannedMatrix& matrix : plan.matrices) {
        words += fmt::format("{} ", name_of(matrix.shape.format));
    }
    if (plan.matrices.front().scale_suffix != kQuarkScaleSuffix) {
        words += "not Quark's layout ";
    }
    for (const PlannedMatrix& matrix : plan.widened_extras) {
        words += matrix.spec.name + " ";
    }
    return fingerprint_of(words);
}

std::string digest_of_text(const CalibrationText& text) {
    std::string words;
    for (const std::vector<TokenId>& sequence : text) {
        words += fmt::format("{} {} ", sequence.size(), fmt::join(sequence, " "));
    }
    return text.empty() ? "none" : fingerprint_of(words);
}

}  // namespace halfbyte
