#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "text/tokenizer/tokenizer.h"
#include "toolkit/eval/divergence.h"
#include "toolkit/eval/window_reader.h"

namespace halfbyte::eval {

/// Tokens that are read together. Every one but the first is scored.
using Window = std::vector<TokenId>;

/// Cuts each document into windows of up to `size` tokens, until `max_scored` tokens are scored.
/// If the tokenizer starts a text with a token of its own, every window starts with it.
std::vector<Window> cut_windows(const std::vector<std::string>& documents,
                                const Tokenizer& tokenizer, int size, std::int64_t max_scored);

struct KlModels {
    std::filesystem::path baseline_folder;
    std::function<std::unique_ptr<Backend>()> make_baseline_backend;
    std::function<DeviceModel()> load_candidate;
};

/// Compares whole distributions with one model in memory at a time: the baseline leaves only its
/// output head, and its final states in a temporary file.
Divergence measure_divergence(const KlModels& models, const std::vector<Window>& windows);

}  // namespace halfbyte::eval
