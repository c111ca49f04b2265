#pragma once

#include <set>
#include <string>

#include "checkpoint/hub/hub.h"

namespace halfbyte {

/// Adds to the commit's snapshot those of these files that it lacks, several at a time.
void download_files(const HubOptions& options, const std::string& id, const std::string& commit,
                    const std::set<std::string>& names);

}  // namespace halfbyte
