#pragma once

#include "base/json.h"
#include "toolkit/report/document.h"

namespace halfbyte::report {

/// Shows a result of `selftest`. `peers` is null, or holds the kit's times of PyTorch.
void add_selftest(const Json& selftest, const Json& peers, Section& section);

/// Shows what is left of those once they stand beside ours.
void add_peers(const Json& peers, Section& section);

}  // namespace halfbyte::report
