#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/json.h"

namespace halfbyte {

/// A model's Jinja chat template, rendered as transformers renders it. Thread-safe.
class ChatTemplate {
public:
    /// The template of a model folder, or `override_file` with that folder's special tokens.
    /// Nothing if the model has none and no file is given.
    static std::optional<ChatTemplate> load(
        const std::filesystem::path& folder,
        const std::optional<std::filesystem::path>& override_file = std::nullopt);

    /// `variables` is an object: `messages`, and any of `tools`, `add_generation_prompt` and the
    /// template's own. Throws Error if the template raises or cannot render them.
    std::string render(const Json& variables) const;
};

}  // namespace halfbyte
