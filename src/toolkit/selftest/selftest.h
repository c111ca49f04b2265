#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "device/gpu/self_check.h"
#include "toolkit/common/cold_bytes.h"
#include "toolkit/selftest/selftest_result.h"
#include "toolkit/selftest/timed_case.h"

namespace halfbyte {

struct SelftestSetup {
    /// A new back end. An emulated one adds the bytes that it moves to `traffic`, unless null.
    std::function<std::unique_ptr<Backend>(std::size_t* traffic)> open;

    /// What the reference rounds activations to, as the device does.
    ActivationFormat activations = ActivationFormat::wide;

    /// Without them the device is emulated: its traffic is counted, and nothing is timed.
    std::optional<Peaks> peaks;

    int rounds = 5;
    std::size_t cold_bytes = cold_bytes_for();
};

/// Runs cases on a device. Whatever goes wrong in one is its failure, and the next may still run.
class Selftest {
public:
    explicit Selftest(SelftestSetup setup) : setup_(std::move(setup)) {}

    /// These are too small to be worth timing.
    CaseResult run(const OpCase& op_case);

    /// Timed calls take turns among copies of all their memory, `cold_bytes` together, so that none
    /// finds its weights or keys in a cache.
    CaseResult run(const TimedCase& timed_case);

private:
    SelfCheck::Verdict check(const OpCase& op_case);
    void check_and_time(const TimedCase& timed_case, CaseResult& result) const;

    SelftestSetup setup_;
    std::unique_ptr<Backend> small_cases_device_;
    std::optional<SelfCheck> gpu_check_;
};

struct CeilingSizes {
    std::size_t copied_bytes = 0;
    int product_side = 0;  // its rows, outputs and inputs
    int empty_kernels = 0;
};

/// Measures a large copy, a large product and, on a GPU, a graph of empty kernels, and hands over
/// each as it is known. An emulated chip runs them too, but they get no values.
void measure_ceilings(const SelftestSetup& setup, const CeilingSizes& sizes,
                      const std::function<void(const Ceiling&)>& found);

}  // namespace halfbyte
