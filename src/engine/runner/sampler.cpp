#include "engine/runner/sampler.h"

#include <algorithm>

#include "base/rounding.h"
#include "engine/runner/row_moves.h"

namespace halfbyte {

Sampler::Sampler(const Matrix* output_head, int vocab_size, const Collectives& collectives,
                 Backend& backend)
    : backend_(&backend),
      collectives_(collectives),
      output_head_(output_head),
      vocab_size_(vocab_size),
      states_(backend.allocate_activations(kLogitRows, output_head->columns)),
      own_logits_(backend.allocate<float>(kLogitRows, output_head->rows)),
      logits_(own_logits_) {
    if (const int ranks = collectives.shard().attention().count; ranks > 1) {
        logits_ = backend.allocate<float>(divide_up(kLogitRows, ranks), ranks * output_head->rows);
        collectives.reserve(std::max(std::size_t{1} * logits_.rows * logits_.width,
                                     kLogitRows * sizeof(op::Picked) / sizeof(float)));
    }
}

void Sampler::run(const Floats& states, const Ints& rows, const op::Sample& sample,
                  const Ints& last_sampled) const {
    for (int first = 0; first < sample.picks.rows; first += kLogitRows) {
        const int count = std::min(kLogitRows, sample.picks.rows - first);
        const Floats gathered = states_.first_rows(count);
        backend_->run(op::GatherRows{states, rows.row_range(first, count), gathered});
        backend_->run(op::Linear{gathered, output_head_, {}, own_logits_.first_rows(count)});

        const RowRange own = collectives_.own_share(count);
        collectives_.gather_columns(own_logits_.first_rows(count), logits_.first_rows(own.count));

        op::Sample part = sample;
        part.logits = logits_.first_rows(own.count).columns(0, vocab_size_);
        part.picks = sample.picks.row_range(first + own.first, own.count);
        part.output = sample.output.row_range(first + own.first, own.count);
        backend_->run(part);
        collectives_.gather_shares(as_floats(sample.output.row_range(first, count)));
    }
    backend_->run(op::KeepSamples{sample.picks, sample.output, last_sampled});
}

std::vector<float> Sampler::logits(std::span<const float> states) const {
    const Floats rows = backend_->upload(states, states_);
    const Floats logits = own_logits_.first_rows(rows.rows);
    backend_->run(op::Linear{rows, output_head_, {}, logits});
    return backend_->download(logits);
}

}  // namespace halfbyte
