#pragma once

#include <string>

#include "toolkit/report/document.h"
#include "toolkit/report/results.h"

namespace halfbyte::report {

Document compose(const Results& results, std::string title);

}  // namespace halfbyte::report
