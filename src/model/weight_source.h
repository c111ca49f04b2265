#pragma once

#include <string>
#include <utility>
#include <vector>

#include "device/ops.h"
#include "model/weight_table.h"

namespace halfbyte {

struct Projection {
    const Matrix* matrix = nullptr;
    Floats bias;  // optional
};

/// kv_b_proj cut into heads, in the form that attention over the latent itself needs.
struct AbsorbedWeights {
    std::vector<const Matrix*> query_to_latent;  // the key rows, transposed
    std::vector<const Matrix*> latent_to_value;
};

/// Supplies weights by name. One source loads them; another only lists what is asked for.
class WeightSource {
public:
    virtual ~WeightSource() = default;

    virtual const Matrix* matrix(const WeightSpec& spec) = 0;
    virtual Floats vector(const WeightSpec& spec) = 0;

    /// Each of `heads` has `key_rows` rows and then its value rows.
    virtual AbsorbedWeights absorbed(const WeightSpec& spec, int heads, int key_rows) = 0;
};

inline Cut cut_of(Cut::Axis axis, int size, Part part) {
    return part.count == 1 ? Cut{} : Cut{axis, size / part.count * part.index, size / part.count};
}

/// A place in the checkpoint's tree of names.
class Module {
public:
    Module(WeightSource& source, const Shard& shard, std::string path, WeightRole role)
        : source_(source), shard_(shard), path_(std::move(path)), role_(role) {}

    const Shard& shard() const { return shard_; }

    Module child(const std::string& name, WeightRole role) const {
        return {source_, shard_, path_ + name + ".", role};
    }

    Floats vector(const std::string& name, int size, WeightRole role, Cut cut = {}) const {
        return source_.vector({path_ + name, role, size, 0, cut});
    }

    Floats norm(const std::string& name, int size) const {
        return vector(name + ".weight", size, WeightRole::norm);
    }

    /// Gives some of the outputs.
    Projection projection(const std::string& name, int rows, int columns, bool biased = false,
                          Part outputs = {}) const {
        const Cut cut = cut_of(Cut::Axis::rows, rows, outputs);
        return {source_.matrix({path_ + name, role_, rows, columns, cut}),
                biased ? vector(name + ".bias", rows, WeightRole::bias, cut) : Floats{}};
    }

    /// Takes some of the inputs, so the ranks' results must be added up. The first has the bias.
    Projection partial(const std::string& name, int rows, int columns, bool biased,
                       Part inputs) const {
        const Cut cut = cut_of(Cut::Axis::columns, columns, inputs);
        const bool has_bias = biased && inputs.index == 0;
        return {source_.matrix({path_ + name, role_, rows, columns, cut}),
                has_bias ? vector(name + ".bias", rows, WeightRole::bias) : Floats{}};
    }

    AbsorbedWeights absorbed(const std::string& name, int heads, const LatentConfig& latent) const {
        const int rows = heads * (latent.plain_width + latent.value_width);
        const Cut cut = cut_of(Cut::Axis::rows, rows, shard_.attention());
        return source_.absorbed({path_ + name, role_, rows, latent.kv_rank, cut}, heads,
                                latent.plain_width);
    }

private:
    WeightSource& source_;
    Shard shard_;
    std::string path_;
    WeightRole role_;
};

}  // namespace halfbyte
