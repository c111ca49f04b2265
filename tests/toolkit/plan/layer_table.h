#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/loading/gpu_dry_run.h"

namespace halfbyte::plan {

template <class Op>
const Op* part_of(const LaunchedOp& launched) {
    for (const AnyOp& part : launched.parts) {
        if (const auto* found = std::get_if<Op>(&part)) {
            return found;
        }
    }
    return nullptr;
}

/// The heavy kernels of a layer with an indexer and experts, as docs/gpu.md shows them: a row for
/// each kernel, and a column for each step.
class LayerTable {
public:
    explicit LayerTable(gpu::DeviceInfo device) : device_(std::move(device)) {}

    /// For the step that the dry run has just made.
    void add_column(GpuDryRun& dry_run, const Workload& step);

    std::string markdown() const;

private:
    /// What all of a kernel's blocks load and store, and what no kernel could do with less.
    struct Bytes {
        double moved = 0;
        double least = 0;
    };

    void add_exchange(const LaunchedOp& launched, int rows);
    void add_linears(const LaunchedOp& launched, const std::string& name, int rows);
    void add_heads(const LaunchedOp& launched, const std::string& name, int rows);
    void add_attention(const LaunchedOp& launched, const Work& work, int rows);
    void add_indexer(const LaunchedOp& launched, const Work& work, const Workload& step);
    void add_experts(const LaunchedOp& launched, int rows);

    void add_product(const gpu::CountedLaunch& launch, const Matrix& matrix, int rows,
                     Bytes& bytes) const;
    void add_cell(const std::string& name, const gpu::CountedLaunch& launch, Bytes bytes);

    gpu::DeviceInfo device_;
    std::vector<int> columns_;
    std::vector<std::string> names_;
    std::map<std::string, std::vector<std::string>> cells_;
};

}  // namespace halfbyte::plan
