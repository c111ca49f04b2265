#include "runtime/local_model.h"

#include <algorithm>

#include "checkpoint/hub/hub.h"

namespace halfbyte {
namespace {

GenerationConfig read_defaults(const std::filesystem::path& folder, const Tokenizer& tokenizer) {
    GenerationConfig defaults = read_generation_config(folder);

    // Some chat models name their end of turn only in the tokenizer's config.
    const std::optional<TokenId> end = tokenizer.eos_token();
    if (end && std::ranges::count(defaults.stop_tokens, *end) == 0) {
        defaults.stop_tokens.push_back(*end);
    }
    return defaults;
}

}  // namespace

LocalModel::LocalModel(const ModelOptions& options)
    : folder_(resolve_model(options.model_path, options.revision, read_model_config)),
      config_(read_model_config(folder_ / "config.json")),
      layout_(options.ranks.chosen()),
      tokenizer_(folder_),
      chat_template_(load_chat_template(folder_, options.chat_template)),
      defaults_(read_defaults(folder_, tokenizer_)),
      ranks_(options, folder_, config_) {}

ServedModel LocalModel::served(std::string name) {
    return {.name = std::move(name),
            .engines = ranks_.engines(),
            .tokenizer = tokenizer_,
            .chat_template = chat_template_ ? &*chat_template_ : nullptr,
            .defaults = defaults_,
            .layout = layout_,
            .experts = config_.moe ? config_.moe->experts : 0};
}

std::optional<ChatTemplate> load_chat_template(const std::filesystem::path& folder,
                                               const std::string& file) {
    return file.empty() ? ChatTemplate::load(folder) : ChatTemplate::load(folder, file);
}

}  // namespace halfbyte
