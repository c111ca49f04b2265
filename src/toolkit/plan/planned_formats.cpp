#include <unordered_set>

#include "checkpoint/encode/convert.h"
#include "model/quantization/plan.h"
#include "toolkit/plan/planner.h"

namespace halfbyte::plan {

void pretend_quantized(Checkpoint& checkpoint, const ModelConfig& config, WeightFormat format) {
    std::unordered_set<std::string> names;
    for (const WeightSpec& spec : weight_table(config)) {
        const bool in_fp8 = is_mlp(spec.role) || spec.role == WeightRole::attention;
        if (format == WeightFormat::fp8 ? in_fp8 : is_quantized_by_default(config, spec)) {
            names.insert(spec.name);
        }
    }
    checkpoint.convert_matrices([names = std::move(names), format](const StoredMatrix& stored) {
        return names.contains(stored.name)
                   ? StoredMatrix{stored.name, in_format(stored.shape, format)}
                   : stored;
    });
}

}  // namespace halfbyte::plan
