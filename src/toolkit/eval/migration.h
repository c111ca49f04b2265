#pragma once

// Release 0.1.0 gave other answers than today's with some local models. A run's `system` names
// each cause that applies to it, so a file that lacks the name was written before the change.

#include <filesystem>
#include <optional>
#include <string>

#include "toolkit/eval/endpoint.h"
#include "toolkit/eval/task.h"

namespace halfbyte::eval {

/// What to add to the `system` of a run on the local model in `folder`.
Settings changes_since_release(const std::filesystem::path& folder, const Task& task,
                               const Decoding& decoding);

/// Gives `earlier` the entries of `now` that its release did not record. Returns why its answers
/// cannot stand beside today's, if they cannot.
std::optional<std::string> migrate_system(Settings& earlier, const Settings& now);

}  // namespace halfbyte::eval
