#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "device/backend.h"
#include "model/config.h"
#include "text/tokenizer/tokenizer.h"
#include "toolkit/eval/divergence.h"

namespace halfbyte::eval {

/// Tokens that are read together. Every one but the first is scored.
using Window = std::vector<TokenId>;

/// Cuts each document into windows of up to `size` tokens, until `max_scored` tokens are scored.
/// If the tokenizer starts a text with a token of its own, every window starts with it.
std::vector<Window> cut_windows(const std::vector<std::string>& documents,
                                const Tokenizer& tokenizer, int size, std::int64_t max_scored);

struct KlModel {
    const ModelConfig& config;
    const Checkpoint& checkpoint;
    std::function<std::unique_ptr<Backend>()> make_backend;
    CacheFormat cache_format = CacheFormat::bf16;
};

/// Compares whole distributions with one model in memory at a time: the baseline leaves only its
/// output head, and its final states in a temporary file.
Divergence measure_divergence(const KlModel& baseline, const KlModel& candidate,
                              const std::vector<Window>& windows);

}  // namespace halfbyte::eval
