#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/checkpoint.h"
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
    gate,  // the small weights that decide what is kept: decays, pools and output gates
    stream_mixing,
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

inline constexpr int kNoLayer = -1;

struct WeightSpec {
    std::string name;  // of a matrix, its module ("lm_head"); of an array, the tensor itself
    WeightRole role = WeightRole::norm;
    int rows = 0;
    int columns = 0;  // 0 for an array of `rows` values
    Cut cut;
    int layer = kNoLayer;  // MTP layers are numbered after the others
    bool mtp = false;      // belongs to an MTP layer
    bool bare = false;     // a matrix whose tensor has its module's name

    // An array is held in float32, in rows as long as its last side.
    TensorShape sides;        // if it has several
    bool transposed = false;  // is held with its last side first
    double factor = 1;        // multiplies it as it is loaded
    float offset = 0;         // is added first
    int choices = 0;          // if not 0, each row holds different whole numbers below this

    bool is_matrix() const { return columns > 0; }
    std::string tensor_name() const { return is_matrix() && !bare ? name + ".weight" : name; }
    TensorShape array_shape() const { return sides.empty() ? TensorShape{rows} : sides; }
};

/// The tensor of a weight that is no matrix. Fails unless it has the right shape and type.
const StoredTensor& find_array(const Checkpoint& checkpoint, const WeightSpec& spec);

/// Every weight that a checkpoint with this config holds, its MTP layers' last; or those of which
/// a rank holds some.
std::vector<WeightSpec> weight_table(const ModelConfig& config, const Shard& shard = {});

/// How much of a weight the average token reads when it is decoded alone, from 0 to 1.
double share_read_per_token(const ModelConfig& config, const WeightSpec& spec);

}  // namespace halfbyte
