#pragma once

#include "toolkit/quantize/partial_output.h"
#include "toolkit/quantize/quantize.h"

namespace halfbyte {

/// What `quantizer` can use of a run whose journal has version 1, with these settings and steps.
Inheritance inherit_from_version_1(const Quantizer& quantizer, RunSettings settings,
                                   std::size_t steps);

}  // namespace halfbyte
