#pragma once

#include <string>

#include "base/json.h"
#include "toolkit/report/document.h"

namespace halfbyte::report {

/// Adds the cards and sections for a file of the GPU kit, `selftest` or `profile`. They are
/// compared with no other file, so they go straight into the document. False if it is none of
/// those.
bool add_device_result(const Json& json, const std::string& name, Document& document);

}  // namespace halfbyte::report
