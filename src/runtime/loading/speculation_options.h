#pragma once

#include <optional>

#include "scheduler/speculation.h"

namespace halfbyte {

/// SGLang's flags, as they were given.
struct SpeculationOptions {
    std::optional<DraftMethod> method;  // without one: the MTP layer, if it is there
    std::optional<int> steps;           // without this or the next: chosen for each step
    std::optional<int> draft_tokens;
};

/// Logs the choice. Fails if the MTP layer is asked for and the checkpoint has none.
Speculation choose_speculation(const SpeculationOptions& options, bool has_mtp_layer);

}  // namespace halfbyte
