#pragma once

#include "device/backend.h"
#include "model/config.h"
#include "model/layout.h"

namespace halfbyte {

/// The values that a forward pass hands from op to op. Every layer reuses them. The residual, the
/// angles and what is ranked are float32, and the back end chooses the format of the rest.
struct Activations {
    Floats residual;
    Floats normed;     // the input of attention or the feed-forward, and at last the final state
    Floats converted;  // `normed` again, in a form that only the back end knows
    Floats update;     // the output of either, which the next norm adds to the residual
    Floats angles;

    Floats query;
    Floats key;    // latent attention: the latent and the RoPE key
    Floats value;  // grouped-query attention only
    Floats attended;

    Floats query_latent;
    Floats normed_query_latent;
    Floats absorbed_query;
    Floats attended_latent;

    Floats index_query;
    Floats index_key;
    Floats index_weights;
    Ints selected_keys;

    // The feed-forward takes the rows of every attention group. With one group, the first two are
    // `normed` and `update`.
    Floats all_normed;
    Floats all_updates;
    Floats router_logits;
    Ints chosen_experts;
    Floats expert_weights;

    Ints expert_load;  // under expert parallelism: [layer][expert], with the MTP layer last

    Floats joint;  // the MTP layer's input: a token's embedding, and the state before it

    static Activations allocate(const ModelConfig& config, int rows, Backend& backend,
                                const Layout& layout);

    Activations first_rows(int rows, int all_rows) const;
};

/// What a back end needs to know to size the scratch inside its ops.
OpLimits op_limits(const ModelConfig& config, int context_length);

}  // namespace halfbyte
