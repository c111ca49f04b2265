#pragma once

#include <optional>
#include <set>
#include <string>

#include "device/check/op_cases.h"
#include "device/communicator.h"
#include "device/gpu/gpu_backend.h"

namespace halfbyte {

/// Compares a GPU's kernels with the reference, which is given the same rounding of activations.
class SelfCheck {
public:
    struct Verdict {
        double error = 0;
        double tolerance = 0;
        std::optional<std::string> failure;  // names the kernels
    };

    /// Takes a back end that has run nothing, and that will serve nothing.
    explicit SelfCheck(GpuBackend& backend);

    /// A row alone, and every tiling, must also give the same bits.
    Verdict check(const OpCase& op_case);

    /// Fails at the first of the op cases, less the large ones, that does.
    void check_all();

    const gpu::KernelSet& passed_kernels() const { return passed_; }

private:
    std::optional<std::string> find_fault(const OpCase& op_case, Verdict& verdict);

    /// For the shapes of the running case. False if none has so many.
    bool choose_tiling(int tiling, int rows);

    /// Notes that the kernels launched since the last time gave the right result.
    void pass_kernels();
    std::string suspect_kernels();

    GpuBackend& backend_;
    std::set<OpShape> shapes_;
    gpu::KernelSet passed_;
};

/// Fails unless this rank reads what each of the others has just written. All call it together.
void check_links(GpuBackend& backend, Communicator& communicator, int rank, int ranks);

}  // namespace halfbyte
