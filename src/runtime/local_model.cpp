#include "runtime/local_model.h"

#include <algorithm>

#include "base/strings.h"
#include "checkpoint/hub/hub.h"
#include "text/dialects/dialect.h"

namespace halfbyte {
namespace {

GenerationConfig read_defaults(const std::filesystem::path& folder, const Tokenizer& tokenizer,
                               const std::optional<ChatTemplate>& chat_template) {
    GenerationConfig defaults = read_generation_config(folder);
    const auto stop_at = [&](std::optional<TokenId> end) {
        if (end && std::ranges::count(defaults.stop_tokens, *end) == 0) {
            defaults.stop_tokens.push_back(*end);
        }
    };

    // Some chat models name their end of turn only in the tokenizer's config, or not at all.
    stop_at(tokenizer.eos_token());
    const std::string source = chat_template ? chat_template->source(true) : "";
    for (const std::string& token : split_list(find_dialect(source).stop_tokens)) {
        const std::optional<TokenId> id = tokenizer.find(token);
        if (id && tokenizer.is_special(*id)) {
            stop_at(id);
        }
    }
    return defaults;
}

}  // namespace

LocalModel::LocalModel(const ModelOptions& options)
    : folder_(resolve_model(options.model_path, options.revision, read_model_config)),
      config_(read_model_config(folder_ / "config.json")),
      layout_(options.ranks.chosen()),
      tokenizer_(folder_),
      chat_template_(ChatTemplate::load(folder_, options.chat_template)),
      defaults_(read_defaults(folder_, tokenizer_, chat_template_)),
      engines_(options, folder_, config_) {}

ServedModel LocalModel::served(std::string name) {
    return {.name = std::move(name),
            .engines = engines_.replicas(),
            .tokenizer = tokenizer_,
            .chat_template = chat_template_ ? &*chat_template_ : nullptr,
            .defaults = defaults_,
            .layout = layout_,
            .experts = config_.moe ? config_.moe->experts : 0,
            .markup = chat_template_ ? detect_markup(*chat_template_) : Markup{}};
}

}  // namespace halfbyte
