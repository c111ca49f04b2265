#pragma once

#include <span>
#include <string>
#include <string_view>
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

    /// With each row in rising order.
    virtual Ints choices(const WeightSpec& spec) = 0;

    /// A row of values that no checkpoint stores.
    virtual Floats constant(const std::vector<float>& values) = 0;

    /// A matrix for each run of rows. The spec's own cut only says how many those are in all.
    virtual std::vector<const Matrix*> pieces(const WeightSpec& spec,
                                              std::span<const Cut> cuts) = 0;

    /// Each of `heads` has `key_rows` rows and then its value rows.
    virtual AbsorbedWeights absorbed(const WeightSpec& spec, int heads, int key_rows) = 0;
};

inline Cut cut_of(Cut::Axis axis, int size, Part part) {
    return part.count == 1 ? Cut{} : Cut{axis, size / part.count * part.index, size / part.count};
}

/// A place in the checkpoint's tree of names. It is asked by the usual names, and knows the
/// family's.
class Module {
public:
    Module(const ModelConfig& config, WeightSource& source, const Shard& shard, std::string path,
           int layer = kNoLayer)
        : config_(config), source_(source), shard_(shard), path_(std::move(path)), layer_(layer) {}

    const Shard& shard() const { return shard_; }
    int layer() const { return layer_; }
    WeightSource& source() const { return source_; }
    std::string path_of(std::string_view name) const;

    Module child(std::string_view name, WeightRole role) const;

    /// The same place, for weights of another role.
    Module as(WeightRole role) const;

    /// For the kinds of weight that have no function here.
    WeightSpec matrix_spec(std::string_view name, int rows, int columns, Cut cut = {}) const;
    WeightSpec array_spec(std::string_view name, const TensorShape& sides) const;

    Floats array(std::string_view name, const TensorShape& sides) const;
    Floats vector(std::string_view name, int size, Part part = {}) const;
    Floats norm(std::string_view name, int size, double factor = 1) const;

    /// Gives some of the outputs.
    Projection projection(std::string_view name, int rows, int columns, bool biased = false,
                          Part outputs = {}) const;

    /// Takes some of the inputs, so the ranks' results must be added up. The first has the bias.
    Projection partial(std::string_view name, int rows, int columns, bool biased,
                       Part inputs) const;

    AbsorbedWeights absorbed(std::string_view name, int heads, const LatentConfig& latent) const;

private:
    const ModelConfig& config_;
    WeightSource& source_;
    Shard shard_;
    std::string path_;
    int layer_;
    WeightRole role_ = WeightRole::norm;
};

}  // namespace halfbyte
