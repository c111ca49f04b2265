#pragma once

// Checkpoints join their experts' matrices in several ways. Each becomes views that are named as
// single experts are, such as "experts.3.up_proj.weight". Nothing is read or copied, and no later
// step needs to know.

#include <vector>

#include "checkpoint/quantization_config.h"
#include "checkpoint/shards.h"

namespace halfbyte {

/// Replaces every tensor that holds several experts, or both a gate and an up projection, with its
/// views. One that cannot be cut is left as it is, and is added to the problems.
void unstack_experts(FolderContents& contents, const QuantizationConfig& quantization);

/// For gpt-oss, whose gate and up rows alternate. False if this is none of its experts' tensors.
bool add_interleaved_views(const StoredTensor& tensor, const FolderContents& contents,
                           std::vector<StoredTensor>& views);

/// A small file could otherwise ask for any amount of memory.
void check_room_for_views(const StoredTensor& stack, std::int64_t experts,
                          const std::vector<StoredTensor>& views);

}  // namespace halfbyte
