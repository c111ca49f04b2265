#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "model/forward.h"

namespace halfbyte::eval {

/// A checkpoint's weights on a device on which no op has run yet.
struct DeviceModel {
    ModelConfig config;
    std::unique_ptr<Backend> backend;
    Weights weights;
    CacheFormat cache_format = CacheFormat::bf16;
};

/// Runs a model over windows of text, each with an empty cache.
class WindowReader {
public:
    static constexpr int kChunkRows = 256;

    WindowReader(DeviceModel& model, int longest_window);

    /// Hands over the final states, a chunk of rows at a time.
    void read(std::span<const TokenId> window, FunctionRef<void(const Floats& states)> take);

private:
    DeviceModel& model_;
    Activations activations_;
    KvCache cache_;
    Ints tokens_;
    Ints positions_;
    Ints first_pages_;
    Ints page_table_;
};

}  // namespace halfbyte::eval
