#include "toolkit/quantize/error_feedback.h"

#include "checkpoint/encode/convert.h"
#include "checkpoint/encode/mxfp4_block.h"

namespace halfbyte {
namespace {

/// Rows are independent, so a tile of them is rounded together, one in each lane.
class Tile {
public:
    Tile(const ErrorModel& model, const Kernels& kernels)
        : model_(model),
          kernels_(kernels),
          columns_(model.carry.rows()),
          errors_(columns_, kFeedbackRows),
          scales_(columns_ / kMxBlock, kFeedbackRows),
          codes_(static_cast<std::size_t>(columns_) * kFeedbackRows) {}

    /// Takes a row in, and fixes its scales: blocks are not rounded in one go.
    void load(int lane, std::span<const float> row, std::uint8_t* scale_codes) {
        for (int block = 0; block < scales_.rows(); ++block) {
            const float* importance = &model_.importance[block * kMxBlock];
            scale_codes[block] = least_error_scale_code(&row[block * kMxBlock],
                                                        [&](int i) { return importance[i]; });
            scales_[block][lane] = from_e8m0(scale_codes[block]);
        }
        for (int place = 0; place < columns_; ++place) {
            errors_[place][lane] = row[model_.order[place]];
        }
    }

    void round() {
        FloatGrid carried(kBlock, kFeedbackRows);
        for (int end = columns_; end > 0; end -= kBlock) {
            const int first = end - kBlock;
            for (int i = 0; i < kBlock; ++i) {
                std::ranges::fill(carried[i], 0);
            }
            carry(first, kBlock, end, columns_, carried.view(0, kBlock));
            for (int place = end - 1; place >= first; --place) {
                carry(place, 1, place + 1, end, carried.view(place - first, 1));
                round_column(place, carried[place - first].data());
            }
        }
    }

    void store(int lane, std::uint8_t* pairs) const {
        const std::uint8_t* code = &codes_[lane];
        for (int pair = 0; pair < columns_ / 2; ++pair, code += 2 * kFeedbackRows) {
            pairs[pair] = code[0] | code[kFeedbackRows] << 4;
        }
    }

private:
    /// Adds what the errors at places `from` to `to` ask of `count` places.
    void carry(int place, int count, int from, int to, Rows sums) const {
        add_product(kernels_, model_.carry.view(place, count, from), errors_.view(from, to - from),
                    kFeedbackRows, sums);
    }

    void round_column(int place, const float* __restrict carried) {
        const int column = model_.order[place];
        const float* __restrict scales = scales_[column / kMxBlock].data();
        float* __restrict values = errors_[place].data();
        std::uint8_t* __restrict codes = &codes_[static_cast<std::size_t>(column) * kFeedbackRows];

        for (int lane = 0; lane < kFeedbackRows; ++lane) {
            const float scale = scales[lane] > 0 ? scales[lane] : 1;  // an unused lane has none
            const float wanted = (values[lane] + carried[lane]) / scale;
            const RoundedE2m1 rounded = round_to_e2m1(wanted);
            codes[lane] = stored_code(rounded);
            values[lane] -= std::copysign(rounded.magnitude, wanted) * scale;
        }
    }

    const ErrorModel& model_;
    const Kernels& kernels_;
    int columns_;
    FloatGrid errors_;  // in the model's order; a weight until it is rounded, and then its error
    FloatGrid scales_;
    std::vector<std::uint8_t> codes_;
};

void round_band(const MatrixBand& from, const ErrorModel& model, const Kernels& kernels,
                MatrixBand& to) {
    const MatrixShape& shape = to.shape;
    std::vector<float> row(shape.columns);
    for (int first = 0; first < shape.rows; first += kFeedbackRows) {
        const int lanes = std::min(kFeedbackRows, shape.rows - first);
        Tile tile(model, kernels);
        for (int lane = 0; lane < lanes; ++lane) {
            from.decode_row(first + lane, row);
            tile.load(lane, row, &to.scale_codes[(first + lane) * shape.scale_bytes_per_row()]);
        }
        tile.round();
        for (int lane = 0; lane < lanes; ++lane) {
            tile.store(lane, &to.values[(first + lane) * value_bytes(shape.format, shape.columns)]);
        }
    }
}

}  // namespace

StoredMatrix with_error_feedback(const StoredMatrix& source, const ErrorModel& model,
                                 const Kernels& kernels) {
    const MatrixShape shape = in_format(source.shape, WeightFormat::mxfp4);
    const auto read = [source = checked(source), shape, &model, &kernels](int first, int count,
                                                                          MatrixBand& band) {
        MatrixBand stored;
        source.read(first, count, stored);
        band.resize(shape, count);
        round_band(stored, model, kernels, band);
    };
    return {source.name, shape, read};
}

}  // namespace halfbyte
