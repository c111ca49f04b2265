#pragma once

// What `cost` and `report` take from the result files of the other commands.

#include <string>
#include <vector>

#include "toolkit/report/accuracy.h"
#include "toolkit/report/document.h"
#include "toolkit/report/system.h"

namespace halfbyte::report {

struct Results {
    std::vector<System> systems;
    AccuracyResults accuracy;
    Document devices;  // from the GPU kit, `selftest` and `profile`
};

/// Each path is a result file, or a folder of them. A result of `cost` gives its prices to the
/// systems that it was made from.
Results read_results(const std::vector<std::string>& paths);

}  // namespace halfbyte::report
