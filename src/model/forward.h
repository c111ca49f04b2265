#pragma once

#include <span>

#include "model/activations.h"
#include "model/collectives.h"
#include "model/kv_cache.h"
#include "model/weights.h"

namespace halfbyte {

/// The forward pass over one batch, for every architecture, device and layout. Prefill and decode
/// differ only in their rows.
class Forward {
public:
    /// `config` has this rank's heads. The batch is empty if only other attention groups have rows.
    Forward(const ModelConfig& config, Backend& backend, const Batch& batch,
            const Activations& activations, const Collectives& ranks = {});

    /// Fills the batch's slots of the cache, and returns each row's state after the final norm.
    /// With `needed_rows`, a count for each attention group, that is only for so many of the first:
    /// the others need nothing of the last layer but their keys.
    Floats run(const Weights& weights, const KvCache& cache, const Ints& tokens,
               std::span<const int> needed_rows = {});

    // The parts of `run`, for a caller that cannot hold every layer at once.

    void find_angles(const Floats& frequencies);

    /// The feed-forward's result is added to the residual by whatever comes next.
    void run_layer(const LayerWeights& layer, const LayerCache& cache);

    // The MTP layer. A row has a token, and in `previous` the state of the position before it.

    /// Fills the batch's slots of the layer's cache, which needs little of the layer.
    void store_mtp_entries(const Weights& weights, const KvCache& cache, const Ints& tokens,
                           const Floats& previous);

    /// Runs the layer, and returns each row's state after its final norm. With `selecting`, a row
    /// stores nothing, and reads the keys that the same row of that batch selected.
    Floats run_mtp(const Weights& weights, const KvCache& cache, const Ints& tokens,
                   const Floats& previous, const Batch* selecting);

private:
    /// Whose result the next norm must sum over the ranks and add to the residual.
    enum class Pending { nothing, attention, feed_forward };

    void embed(const Weights& weights, const Ints& tokens, const Floats& output);
    void join(const Weights& weights, const Ints& tokens, const Floats& previous);

    void start_layer(const LayerWeights& layer, const LayerCache& cache);
    void finish_layer(const LayerWeights& layer, const LayerCache& cache);
    void keep_first_rows(std::span<const int> group_rows);

    void store_keys(const GroupedQueryWeights& weights, const LayerCache& cache);
    void store_keys(const LatentWeights& weights, const LayerCache& cache);
    void attend(const GroupedQueryWeights& weights, const LayerCache& cache);
    void attend(const LatentWeights& weights, const LayerCache& cache);
    void project_query(const LatentWeights& weights);
    void select_keys(const IndexerWeights& weights, const Cache& keys);
    void read_keys(const LatentWeights& weights, const LayerCache& cache, const Batch& seeing);
    void feed_forward(const LayerWeights& layer);

    void add_and_norm(const Floats& weight, const Matrix* next = nullptr);
    void sum_in_group(const Floats& output, FunctionRef<void(const Floats& part)> make_part);
    void norm(const Floats& values, const Floats& weight, float epsilon);
    void project(const Floats& input, const Projection& projection, const Floats& output);
    void rotate(const Floats& values, RopePairing pairing);
    void store(const Floats& values, const Cache& cache);

    /// For an op on this attention group's rows.
    template <class Op>
    void enqueue(const Op& args) {
        if (batch_.rows() > 0) {
            backend_.run(args);
        }
    }

    const ModelConfig& config_;
    Backend& backend_;
    Batch batch_;
    Collectives ranks_;
    Activations x_;
    Pending pending_ = Pending::nothing;
    op::Converted converted_;  // what the last norm left
};

/// The most that a forward pass of this model asks of an op.
OpLimits op_limits(const ModelConfig& config, int context_length);

}  // namespace halfbyte
