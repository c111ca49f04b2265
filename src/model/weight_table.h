#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/config.h"
#include "model/layout.h"

namespace halfbyte {

enum class WeightRole {
    embedding,
    output_head,
    attention,
    indexer,
    dense_mlp,
    router,  // the gate and its selection bias
    routed_expert,
    shared_expert,
    mtp_projection,
    norm,
    bias,
};

constexpr bool is_mlp(WeightRole role) {
    return role == WeightRole::dense_mlp || role == WeightRole::routed_expert ||
           role == WeightRole::shared_expert;
}

/// In the plural, for reports.
std::string_view name_of(WeightRole role);

/// The rows or the columns of a weight that a rank holds. A vocabulary's may run past its end.
struct Cut {
    enum class Axis { none, rows, columns };

    Axis axis = Axis::none;
    int first = 0;
    int count = 0;
};

struct WeightSpec {
    std::string name;  // of a matrix, its module ("lm_head"); of a vector, the tensor itself
    WeightRole role = WeightRole::norm;
    int rows = 0;
    int columns = 0;  // 0 for a vector of `rows` values
    Cut cut;
    bool mtp = false;   // belongs to an MTP layer
    double factor = 1;  // multiplies a vector as it is loaded

    bool is_matrix() const { return columns > 0; }
    std::string tensor_name() const { return is_matrix() ? name + ".weight" : name; }
};

/// What the names of a layer's weights start with. MTP layers are numbered after the others.
inline std::string layer_prefix(int layer) {
    return "model.layers." + std::to_string(layer) + ".";
}

/// Every weight that a checkpoint with this config holds, its MTP layers' last; or those of which
/// a rank holds some.
std::vector<WeightSpec> weight_table(const ModelConfig& config, const Shard& shard = {});

/// How much of a weight the average token reads when it is decoded alone, from 0 to 1.
double share_read_per_token(const ModelConfig& config, const WeightSpec& spec);

}  // namespace halfbyte
