#include "toolkit/quantize/write_matrix.h"

#include "base/numbers.h"
#include "base/rounding.h"
#include "checkpoint/encode/encoders.h"
#include "toolkit/quantize/error_feedback.h"

namespace halfbyte {
namespace {

// Few enough to stay in the cache between being read, checked and encoded.
constexpr int kBandValues = 1 << 18;

/// A band repeats a scale for each of its rows; the file has one for each square.
std::vector<float> square_scales(const MatrixBand& band) {
    std::vector<float> scales;
    for (int row = 0; row < band.shape.rows; row += kFp8Block) {
        const float* first =
            &band.scales[static_cast<std::size_t>(row) * band.shape.scales_per_row()];
        for (int column = 0; column < band.shape.columns; column += kFp8Block) {
            scales.push_back(first[column / band.shape.scale_columns]);
        }
    }
    return scales;
}

}  // namespace

void write_matrix(const StoredMatrix& matrix, const PlannedMatrix& planned,
                  const PartialOutput& output, ThreadPool& pool,
                  FunctionRef<void(int rows)> on_rows) {
    const MatrixShape& shape = matrix.shape;
    const std::string weight = planned.spec.tensor_name();
    const std::string scale = weight + std::string(planned.scale_suffix);
    const int band_rows = round_up(divide_up(kBandValues, shape.columns),
                                   shape.format == WeightFormat::fp8 ? kFp8Block : kFeedbackRows);

    pool.run(divide_up(shape.rows, band_rows), [&](int task, int /*thread*/) {
        thread_local MatrixBand band;
        const int first = task * band_rows;
        matrix.read(first, std::min(band_rows, shape.rows - first), band);

        output.write(weight, first * value_bytes(shape.format, shape.columns),
                     std::as_bytes(std::span(band.values)));
        if (shape.format == WeightFormat::mxfp4) {
            output.write(scale, first * shape.scale_bytes_per_row(),
                         std::as_bytes(std::span(band.scale_codes)));
        } else if (shape.format == WeightFormat::fp8) {
            const std::vector<float> scales = square_scales(band);
            const std::size_t row_bytes = divide_up(shape.columns, kFp8Block) * sizeof(float);
            output.write(scale, first / kFp8Block * row_bytes, std::as_bytes(std::span(scales)));
        }
        on_rows(band.shape.rows);
    });
}

}  // namespace halfbyte
