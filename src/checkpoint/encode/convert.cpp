#include "checkpoint/encode/convert.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace halfbyte {
namespace {

void report_first_fault(const std::string& module, const MatrixBand& band, int first_row) {
    std::vector<float> values(band.shape.columns);
    for (int row = 0; row < band.shape.rows; ++row) {
        band.decode_row(row, values);
        const auto fault =
            std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
        if (fault != values.end()) {
            fail("tensor {}.weight holds {} at row {}, column {}; the checkpoint is damaged",
                 module, std::isnan(*fault) ? "NaN" : "infinity", first_row + row,
                 fault - values.begin());
        }
    }
}

}  // namespace

MatrixShape in_format(const MatrixShape& shape, WeightFormat format) {
    return {format, shape.rows, shape.columns, format == WeightFormat::fp8 ? kFp8Block : 0};
}

StoredMatrix checked(const StoredMatrix& source) {
    const auto read = [source](int first, int count, MatrixBand& band) {
        source.read(first, count, band);
        if (!usable_encoders().front().is_finite(band)) {
            report_first_fault(source.name, band, first);
        }
    };
    return {source.name, source.shape, read};
}

StoredMatrix converted(const StoredMatrix& source, WeightFormat format, ScaleRule rule) {
    const MatrixShape shape = in_format(source.shape, format);
    const auto read = [source = checked(source), shape, rule](int first, int count,
                                                              MatrixBand& band) {
        const int end = first + count;
        ensure(shape.format != WeightFormat::fp8 ||
                   (first % kFp8Block == 0 && (end % kFp8Block == 0 || end == shape.rows)),
               "FP8 is made in whole blocks");
        thread_local MatrixBand stored;
        source.read(first, count, stored);
        band.resize(shape, count);
        usable_encoders().front().encode(stored, rule, band);
    };
    return {source.name, shape, read};
}

}  // namespace halfbyte
