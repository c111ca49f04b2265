#pragma once

#include <string>

#include "base/json.h"
#include "toolkit/report/document.h"

namespace halfbyte::report {

/// Adds the cards and sections for a file of the GPU kit, `selftest` or `profile`. They are
/// compared with no other file, so they go straight into the document. False if it is none of
/// those.
bool add_device_result(const Json& json, const std::string& name, Document& document);

/// Shows a result of `profile`.
void add_profile(const Json& profile, Section& section);

/// Shows a result of `selftest`. `peers` is null, or holds the kit's times of PyTorch.
void add_selftest(const Json& selftest, const Json& peers, Section& section);

/// Shows what is left of those once they stand beside ours.
void add_peers(const Json& peers, Section& section);

}  // namespace halfbyte::report
