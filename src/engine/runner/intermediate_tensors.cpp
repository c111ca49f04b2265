#include "engine/runner/intermediate_tensors.h"

#include <algorithm>
#include <span>

namespace halfbyte {
namespace {

bool shares_an_indexer(const ModelConfig& config) {
    return config.indexer && std::ranges::any_of(config.layers, [](const LayerConfig& layer) {
               return layer.attention == AttentionKind::latent && !layer.has_indexer;
           });
}

/// The part of `all` that goes with a step's tensor.
auto host_rows(auto& all, int first_row, const auto& tensor) {
    const std::size_t stride = tensor.row_stride;
    return std::span(all).subspan(first_row * stride, tensor.rows * stride);
}

}  // namespace

IntermediateTensors::IntermediateTensors(const ModelConfig& config, std::size_t rows)
    : residual(rows * config.hidden_size),
      streams(config.streams ? rows * config.streams->count * config.hidden_size : 0),
      mixing(config.streams ? rows * op::mixing_width(config.streams->count) : 0),
      mlp_inputs(rows * config.hidden_size),
      selected_keys(shares_an_indexer(config) ? rows * config.indexer->top_k : 0) {}

std::size_t IntermediateTensors::row_bytes(const ModelConfig& config) {
    const IntermediateTensors row(config, 1);
    return sizeof(float) * (row.residual.size() + row.streams.size() + row.mixing.size() +
                            row.mlp_inputs.size() + row.selected_keys.size());
}

void IntermediateTensors::upload(int first_row, const Activations& x, Backend& device) const {
    const auto send = [&](const auto& all, const auto& to) {
        if (!all.empty()) {
            device.upload(host_rows(all, first_row, to), to);
        }
    };
    send(residual, x.residual);
    send(streams, x.streams);
    send(mixing, x.mixing);
    send(selected_keys, x.selected_keys);
}

void IntermediateTensors::download(int first_row, const Activations& x, Backend& device) {
    const auto fetch = [&](const auto& from, auto& all) {
        if (!all.empty()) {
            std::ranges::copy(device.download(from), host_rows(all, first_row, from).begin());
        }
    };
    if (streams.empty()) {
        fetch(x.residual, residual);
    } else {
        std::ranges::fill(host_rows(residual, first_row, x.residual), 0.0F);
    }
    fetch(x.streams, streams);
    fetch(x.mixing, mixing);
    fetch(x.normed, mlp_inputs);
    fetch(x.selected_keys, selected_keys);
}

}  // namespace halfbyte
