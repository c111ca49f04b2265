#pragma once

#include <vector>

#include "toolkit/report/document.h"
#include "toolkit/report/system.h"

namespace halfbyte::report {

/// Adds a section with charts of latency, speed and cost for each workload.
void add_load_charts(const std::vector<System>& systems, Document& document);

}  // namespace halfbyte::report
