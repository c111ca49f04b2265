#pragma once

#include <optional>
#include <span>

#include "base/function_ref.h"
#include "model/activations.h"
#include "model/collectives.h"
#include "model/kv_cache.h"
#include "model/weight_source.h"

namespace halfbyte {

/// The rows of all the attention groups in a pass. A lone group without padding needs neither part.
struct GroupRows {
    std::span<const int> counts;  // must outlive the pass
    Ints padding;  // optional, group after group: not zero for a row that only fills its batch
};

struct ForwardInputs {
    Batch batch;  // is empty if only other attention groups have rows
    Ints tokens;
    GroupRows groups;
    Tensor<op::Run> runs;  // for recurrent layers
};

/// How a layer, or the output head, reads the residual.
struct NormWeights {
    /// As in `op::ReadStreams`.
    struct Streams {
        Floats projection;
        Floats scales;
        Floats offsets;
    };

    Floats weight;
    std::optional<Streams> streams;  // with hyper-connections
};

/// One pass over a batch, with the small steps of which every kind of layer is made.
class ForwardContext {
public:
    /// Whose output the next norm must all-reduce and add to the residual.
    enum class Pending { nothing, attention, feed_forward };

    ForwardContext(const ModelConfig& config, Backend& backend, const Activations& activations,
                   const Collectives& ranks, const ForwardInputs& inputs)
        : config(config),
          backend(backend),
          batch(inputs.batch),
          tokens(inputs.tokens),
          runs(inputs.runs),
          collectives(ranks.with_rows(inputs.groups.counts)),
          padding(inputs.groups.padding),
          x(activations.first_rows(batch.rows(), collectives.all_rows(batch.rows()))) {}

    /// Goes on with only so many rows of each attention group.
    void keep_first_rows(std::span<const int> group_rows);

    void embed(const Matrix* table, const Floats& output);

    /// The rows' angles, and their places among the pooled entries, as far as these layers need
    /// them.
    void find_positions(std::span<const LayerConfig> layers, const Floats& frequencies,
                        const Floats& pooling_frequencies);

    /// The same rows, in other pages or as the entries that they finish.
    Batch batch_in(const WindowPages& pages) const;
    Batch entry_batch(int ratio) const { return locate(entries(ratio)).entries(); }
    const Activations::Entries& entries(int ratio) const;

    Floats streams() const { return x.streams.split_heads(config.streams->count); }

    /// The all-reduce, the residual's addition and the norm, in one op that writes `x.normed`.
    /// `next` is a matrix that will multiply the result. With hyper-connections, the update is
    /// written to the streams, and the norm is of what it reads from them.
    void add_and_norm(const NormWeights& weights, const Matrix* next = nullptr);

    /// Adds up the parts that the ranks of the attention group make.
    void sum_in_group(const Floats& output, FunctionRef<void(const Floats& part)> make_part);

    /// A part of `op::Linears` with as many rows as `output`. It is left out if that has none.
    op::Linear linear(const Floats& input, const Projection& projection,
                      const Floats& output) const;

    void project(const Floats& input, const Projection& projection, const Floats& output) {
        enqueue(linear(input, projection, output));
    }

    /// The same room, in the format in which these matrices take their input, if they agree on one.
    Floats as_input_of(Floats room, const Matrix* matrix, const Matrix* other = nullptr) const;

    void finish_heads(const std::array<op::HeadSteps, op::kMostParts>& parts) {
        enqueue(op::FinishHeads{batch, x.angles, parts});
    }

    /// For an op on this attention group's rows.
    template <class Op>
    void enqueue(const Op& args) {
        if (batch.rows() > 0) {
            backend.run(args);
        }
    }

    const ModelConfig& config;  // with this rank's heads
    Backend& backend;
    Batch batch;
    Ints tokens;
    Tensor<op::Run> runs;
    Collectives collectives;
    Ints padding;
    Activations x;
    Pending pending = Pending::nothing;
    op::Converted converted;  // what the last norm left

private:
    op::RmsNorm norm_of(RowRange rows, const Floats& weight) const;
    void pass_streams(RowRange rows, const NormWeights& weights, op::Sum update);
    op::LocateEntries locate(const Activations::Entries& entries) const;
};

}  // namespace halfbyte
