#pragma once

#include <string>
#include <vector>

#include "toolkit/report/document.h"
#include "toolkit/report/results.h"

namespace halfbyte::report {

/// Lays the results out as the cards and sections of a report.
Document compose(const Results& results, std::string title);

/// A section with charts of latency, speed and cost for each workload.
std::vector<Section> load_charts(const std::vector<System>& systems);

}  // namespace halfbyte::report
