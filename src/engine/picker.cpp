#include "engine/picker.h"

#include <algorithm>

namespace halfbyte {
namespace {

constexpr int kLogitRows = 64;

}  // namespace

Picker::Picker(const Matrix* output_head, Backend& backend)
    : backend_(&backend),
      output_head_(output_head),
      states_(backend.allocate<float>(kLogitRows, output_head->columns)),
      logits_(backend.allocate<float>(kLogitRows, output_head->rows)) {}

void Picker::run(const Floats& states, const Ints& rows, const op::Sample& sample) const {
    for (int first = 0; first < sample.picks.rows; first += kLogitRows) {
        const int count = std::min(kLogitRows, sample.picks.rows - first);
        op::Sample part = sample;
        part.logits = logits_.first_rows(count);
        part.picks = sample.picks.row_range(first, count);
        part.output = sample.output.row_range(first, count);

        const Floats gathered = states_.first_rows(count);
        backend_->run(op::GatherRows{states, rows.row_range(first, count), gathered});
        backend_->run(op::Linear{gathered, output_head_, {}, part.logits});
        backend_->run(part);
    }
}

}  // namespace halfbyte
