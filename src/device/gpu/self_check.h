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
        gpu::KernelSet suspects;             // those
        gpu::KernelSet launched;             // by the whole case
    };

    /// Takes a back end that has run nothing, and that will serve nothing.
    explicit SelfCheck(GpuBackend& backend);

    /// A row alone, and every tiling, must also give the same bits.
    Verdict check(const OpCase& op_case);

    /// Goes through the cases, less the large ones. Returns the product kernels that are wrong, and
    /// that other tiles can replace, with a warning for each. Fails for any other fault.
    gpu::KernelSet check_all(const std::vector<OpCase>& cases = op_cases());

    const gpu::KernelSet& passed_kernels() const { return passed_; }

private:
    std::optional<std::string> find_fault(const OpCase& op_case, Verdict& verdict);

    /// Bars as few more kernels as let the case pass. False if no choice of them does.
    bool bar_culprits(const OpCase& op_case, Verdict verdict);
    Verdict check_without(const gpu::KernelSet& barred, const OpCase& op_case);
    void set_barred(const gpu::KernelSet& kernels);
    gpu::KernelSet replacements_for(std::size_t kernel) const;

    /// For the shapes of the running case. False if none has so many.
    bool choose_tiling(int tiling, int rows);

    /// Notes that the kernels launched since the last time gave the right result.
    void pass_kernels();
    void wipe_workspace();

    GpuBackend& backend_;
    std::set<OpShape> shapes_;
    gpu::KernelSet passed_;
    gpu::KernelSet passed_in_case_;
    gpu::KernelSet barred_;
};

/// Checks one back end from `open`, and returns another, which does without the kernels that
/// failed.
std::unique_ptr<GpuBackend> open_after_self_check(FunctionRef<std::unique_ptr<GpuBackend>()> open,
                                                  const std::vector<OpCase>& cases = op_cases());

/// Fails unless this rank reads what each of the others has just written. All call it together.
void check_links(GpuBackend& backend, Communicator& communicator, int rank, int ranks);

}  // namespace halfbyte
