#include "model/weight_source.h"

#include <functional>
#include <numeric>

namespace halfbyte {

std::string Module::path_of(std::string_view name) const {
    return path_ + std::string(config_.names.of(name));
}

Module Module::child(std::string_view name, WeightRole role) const {
    Module child = as(role);
    child.path_ = path_of(name) + ".";
    return child;
}

Module Module::as(WeightRole role) const {
    Module same = *this;
    same.role_ = role;
    return same;
}

WeightSpec Module::matrix_spec(std::string_view name, int rows, int columns, Cut cut) const {
    return {path_of(name), role_, rows, columns, cut, layer_};
}

WeightSpec Module::array_spec(std::string_view name, const TensorShape& sides) const {
    const auto size = std::reduce(sides.begin(), sides.end(), std::int64_t{1}, std::multiplies{});
    return {.name = path_of(name),
            .role = role_,
            .rows = static_cast<int>(size),
            .layer = layer_,
            .sides = sides.size() > 1 ? sides : TensorShape{}};
}

Floats Module::array(std::string_view name, const TensorShape& sides) const {
    return source_.vector(array_spec(name, sides));
}

Floats Module::vector(std::string_view name, int size, Part part) const {
    WeightSpec spec = array_spec(name, {size});
    spec.cut = cut_of(Cut::Axis::rows, size, part);
    return source_.vector(spec);
}

Floats Module::norm(std::string_view name, int size, double factor) const {
    WeightSpec spec = child(name, WeightRole::norm).array_spec("weight", {size});
    spec.factor = factor;
    spec.offset = config_.norm_offset;
    return source_.vector(spec);
}

Projection Module::projection(std::string_view name, int rows, int columns, bool biased,
                              Part outputs) const {
    const Cut cut = cut_of(Cut::Axis::rows, rows, outputs);
    return {source_.matrix(matrix_spec(name, rows, columns, cut)),
            biased ? child(name, WeightRole::bias).vector("bias", rows, outputs) : Floats{}};
}

Projection Module::partial(std::string_view name, int rows, int columns, bool biased,
                           Part inputs) const {
    const Cut cut = cut_of(Cut::Axis::columns, columns, inputs);
    const bool has_bias = biased && inputs.index == 0;
    return {source_.matrix(matrix_spec(name, rows, columns, cut)),
            has_bias ? child(name, WeightRole::bias).vector("bias", rows) : Floats{}};
}

AbsorbedWeights Module::absorbed(std::string_view name, int heads,
                                 const LatentConfig& latent) const {
    const int rows = heads * (latent.plain_width + latent.value_width);
    const Cut cut = cut_of(Cut::Axis::rows, rows, shard_.attention());
    return source_.absorbed(matrix_spec(name, rows, latent.kv_rank, cut), heads,
                            latent.plain_width);
}

}  // namespace halfbyte
