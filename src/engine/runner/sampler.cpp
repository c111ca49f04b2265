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
      vocab_size_(vocab_size) {
    // More rows at a time read the head less often. Direct ranks hold as many logits as a lone one.
    const int rows = kLogitRows * collectives.direct_group().count;
    states_ = backend.allocate_activations(rows, output_head->columns);
    own_logits_ = backend.allocate<float>(rows, output_head->rows);

    if (gathers_rows()) {
        const int ranks = collectives.shard().attention().count;
        whole_rows_ = backend.allocate<float>(divide_up(rows, ranks), ranks * output_head->rows);
        collectives.reserve(std::max(std::size_t{1} * whole_rows_.rows * whole_rows_.width,
                                     rows * sizeof(op::Picked) / sizeof(float)));
    }
}

void Sampler::run(const Floats& states, const Ints& rows, const op::Sample& sample,
                  const Ints& last_sampled) const {
    for (int first = 0; first < sample.picks.rows; first += states_.rows) {
        const int count = std::min(states_.rows, sample.picks.rows - first);
        op::Sample some = sample;
        some.logits = own_logits_.first_rows(count);
        some.picks = sample.picks.row_range(first, count);
        some.output = sample.output.row_range(first, count);

        const Floats gathered = states_.first_rows(count);
        backend_->run(op::GatherRows{states, rows.row_range(first, count), gathered});
        backend_->run(op::Linear{gathered, output_head_, {}, some.logits});

        if (gathers_rows()) {
            pick_from_whole_rows(some);
        } else {
            some.logits = some.logits.columns(0, std::min(some.logits.width, vocab_size_));
            some.peers = collectives_.direct_group();
            some.vocab_size = vocab_size_;
            backend_->run(some);
        }
    }
    backend_->run(op::KeepSamples{sample.picks, sample.output, last_sampled});
}

bool Sampler::gathers_rows() const {
    return collectives_.direct_group().count < collectives_.shard().attention().count;
}

void Sampler::pick_from_whole_rows(op::Sample sample) const {
    const Tensor<op::Picked> all_results = sample.output;
    const RowRange own = collectives_.own_share(sample.picks.rows);
    collectives_.gather_columns(sample.logits, whole_rows_.first_rows(own.count));

    sample.logits = whole_rows_.first_rows(own.count).columns(0, vocab_size_);
    sample.picks = sample.picks.row_range(own.first, own.count);
    sample.output = sample.output.row_range(own.first, own.count);
    backend_->run(sample);
    collectives_.gather_shares(as_floats(all_results));
}

std::vector<float> Sampler::logits(std::span<const float> states) const {
    const Floats rows = backend_->upload(states, states_);
    const Floats logits = own_logits_.first_rows(rows.rows);
    backend_->run(op::Linear{rows, output_head_, {}, logits});
    return backend_->download(logits);
}

}  // namespace halfbyte
