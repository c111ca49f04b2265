#pragma once

#include <functional>

#include "toolkit/selftest/selftest.h"

namespace halfbyte {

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
