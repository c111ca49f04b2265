#pragma once

// The unfinished shards of an earlier run. Another version may have laid their tensors out
// otherwise.

#include <filesystem>
#include <functional>
#include <vector>

#include "toolkit/quantize/partial_output.h"

namespace halfbyte {

/// Leaves in place those of `earlier` that are among `shards`, and sets the others aside for
/// `move_kept_tensors`. Fails before it changes anything if one is not as described.
void take_over_shards(const std::filesystem::path& folder,
                      const std::vector<SafetensorsFile>& earlier,
                      const std::vector<SafetensorsFile>& shards);

std::vector<std::filesystem::path> shards_set_aside(const std::filesystem::path& folder);

/// Removes each shard that was set aside once its kept tensors are safely in `output`, so that the
/// disk never holds both checkpoints. `should_stop`, if set, is asked between shards.
void move_kept_tensors(const std::filesystem::path& folder, PartialOutput& output,
                       const std::function<bool()>& should_stop);

}  // namespace halfbyte
