#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/json.h"

namespace halfbyte {

struct TemplateTraits;

/// A model's Jinja chat template, rendered as transformers renders it. Thread-safe.
class ChatTemplate {
public:
    /// The template of a model folder, or `override_file` with that folder's special tokens.
    /// Nothing if the model has none and no file is given. A folder's template comes from the
    /// first of chat_template.jinja, tokenizer_config.json and chat_template.json to have one, or
    /// else is built in.
    static std::optional<ChatTemplate> load(const std::filesystem::path& folder,
                                            const std::filesystem::path& override_file = {});

    /// `variables` is an object: `messages`, and any of `tools`, `add_generation_prompt` and the
    /// template's own. Throws Error if the template raises or cannot render them. A client may be
    /// shown that error: it names the file, but not its folder. A message loses its nulls, and its
    /// reasoning is there as both `reasoning_content` and `thinking`.
    std::string render(const Json& variables) const;

    /// The template's text. A few models have a second template for requests with tools.
    const std::string& source(bool with_tools = false) const;

    /// Probed on first use.
    const TemplateTraits& traits() const;

private:
    struct State;

    explicit ChatTemplate(std::shared_ptr<const State> state) : state_(std::move(state)) {}

    std::shared_ptr<const State> state_;
};

}  // namespace halfbyte
