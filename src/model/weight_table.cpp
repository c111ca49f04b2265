#include "model/weight_table.h"

#include "model/weights.h"

namespace halfbyte {
namespace {

struct ListingSource final : WeightSource {
    std::vector<WeightSpec> table;
    bool in_mtp_layer = false;

    template <class Handle>
    Handle list(const WeightSpec& spec) {
        table.push_back(spec);
        table.back().mtp = in_mtp_layer;
        return {};
    }

    const Matrix* matrix(const WeightSpec& spec) override { return list<const Matrix*>(spec); }
    Floats vector(const WeightSpec& spec) override { return list<Floats>(spec); }

    AbsorbedWeights absorbed(const WeightSpec& spec, int /*heads*/, int /*key_rows*/) override {
        return list<AbsorbedWeights>(spec);
    }
};

}  // namespace

std::vector<WeightSpec> weight_table(const ModelConfig& config) {
    ListingSource source;
    collect_weights(config, source);
    source.in_mtp_layer = true;
    for (int layer = 0; layer < config.mtp_layers; ++layer) {
        collect_mtp_weights(config, layer, source);
    }
    return std::move(source.table);
}

}  // namespace halfbyte
