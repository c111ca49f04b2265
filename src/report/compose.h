#pragma once

#include <string>

#include "report/document.h"
#include "report/results.h"

namespace halfbyte::report {

Document compose(const Results& results, std::string title);

}  // namespace halfbyte::report
