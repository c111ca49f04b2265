#pragma once

#include <array>

#include "device/backend.h"
#include "model/config.h"
#include "model/layout.h"

namespace halfbyte {

/// A model's layers pool by at most so many different ratios.
inline constexpr int kMostPools = 2;

/// The values that a forward pass hands from op to op. Every layer reuses them. The residual, the
/// angles and what is ranked are float32, and the back end chooses the format of the rest.
struct Activations {
    /// On their way to a pooled entry.
    struct Pooling {
        Floats values;
        Floats gates;
        Floats pooled;
    };

    /// Where each row stands among the entries of one ratio. See `op::LocateEntries`.
    struct Entries {
        int ratio = 0;
        Ints last;
        Ints read_only;
        Ints starts;
        Floats angles;  // at those
    };

    /// Linear attention's.
    struct Delta {
        Floats query;
        Floats key;
        Floats value;
        Floats decays;
        Floats strengths;
        Floats gates;
        Floats decay_latent;
        Floats gate_latent;
        Floats output;
    };

    Floats residual;
    Floats normed;     // the input of attention or the feed-forward, and at last the final state
    Floats converted;  // `normed` again, in a form that only the back end knows
    Floats update;     // the output of either, which the next norm adds to the residual
    Floats angles;
    Floats pooling_angles;

    // With hyper-connections these are the residual, and `residual` is what a layer reads of them.
    Floats streams;
    Floats mixing;
    Floats summed_update;

    Floats query;
    Floats key;    // latent attention: the latent and the RoPE key
    Floats value;  // grouped-query attention only
    Floats attended;

    Floats query_latent;
    Floats normed_query_latent;
    Floats absorbed_query;
    Floats attended_latent;  // compressed attention: the groups' low-rank outputs

    Delta delta;

    Floats index_query;
    Floats index_key;
    Floats index_weights;
    Ints selected_keys;

    Pooling key_pooling;
    Pooling index_pooling;
    std::array<Entries, kMostPools> entries;
    Ints listed_slots;
    Ints listed_counts;

    // The feed-forward takes the rows of every attention group. With one group, the first two are
    // `normed` and `update`.
    Floats all_normed;
    Floats all_updates;
    Floats router_logits;
    Ints chosen_experts;
    Floats expert_weights;
    Floats shared_gate;
    Ints all_tokens;

    Ints expert_load;  // under expert parallelism: [layer][expert], with the MTP layer last

    Floats joint;  // the MTP layer's input: a token's embedding, and the state before it

    static Activations allocate(const ModelConfig& config, int rows, int context_length,
                                Backend& backend, const Layout& layout);

    Activations first_rows(int rows, int all_rows) const;
};

/// The most slots that a row of this layer lists, if it sees at most `keys`. 0 if it does not pool.
int most_listed(const ModelConfig& config, const LayerConfig& layer, int keys);

/// What a back end needs to know to size the scratch inside its ops.
OpLimits op_limits(const ModelConfig& config, int context_length);

}  // namespace halfbyte
