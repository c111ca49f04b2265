#pragma once

#include <string>

#include "toolkit/report/document.h"
#include "toolkit/report/results.h"

namespace halfbyte::report {

/// Lays the results out as the cards and sections of a report.
Document compose(const Results& results, std::string title);

}  // namespace halfbyte::report
