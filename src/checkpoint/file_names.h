#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <string>
#include <string_view>

namespace halfbyte {

/// A model needs one of these.
inline constexpr std::array kTokenizerFiles{"tokenizer.json", "tiktoken.model"};

bool has_tokenizer(const std::filesystem::path& folder);

/// Judges the name alone: in a hub cache, the files are links that lead out of the folder.
inline bool stays_inside_folder(const std::string& name) {
    const std::filesystem::path path(name);
    return !name.empty() && name.find('\0') == std::string::npos && path.is_relative() &&
           std::find(path.begin(), path.end(), "..") == path.end();
}

/// Terms that must travel with the weights.
bool is_licence(std::string_view name);

/// What a quantized copy takes over from its original, by its name within the model's folder. Not
/// the model card, which describes the original, nor weights in any format or their configs.
bool is_side_file(const std::filesystem::path& name);

}  // namespace halfbyte
