#include "device/check/op_cases.h"

#include <algorithm>
#include <iterator>

#include "device/check/case_inputs.h"

namespace halfbyte {

OpCase small_case(std::string name, double tolerance, const RunAnew& run) {
    const auto prepare = [run](Backend& backend) -> RunRows {
        return [run, &backend](int first, int count) {
            CaseInputs make(backend);
            return run(backend, make, first, count);
        };
    };
    return {std::move(name), kSmallCaseRows, tolerance, false, prepare};
}

std::vector<OpCase> op_cases() {
    std::vector<OpCase> cases;
    for (const auto family : {product_cases, light_cases, fused_cases, router_cases, expert_cases,
                              copy_cases, sampler_cases, attention_cases, indexer_cases,
                              recurrence_cases, pooling_cases, stream_cases}) {
        std::ranges::move(family(), std::back_inserter(cases));
    }
    return cases;
}

}  // namespace halfbyte
