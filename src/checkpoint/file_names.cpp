#include "checkpoint/file_names.h"

#include "base/strings.h"

namespace halfbyte {

bool has_tokenizer(const std::filesystem::path& folder) {
    return std::ranges::any_of(kTokenizerFiles, [&](const char* name) {
        std::error_code ignored;
        return std::filesystem::is_regular_file(folder / name, ignored);
    });
}

bool is_licence(std::string_view name) {
    const std::string lower = ascii_lower_case(name);
    const auto has = [&](const char* word) { return lower.find(word) != std::string::npos; };
    return !has("/") && !lower.starts_with('.') &&
           (has("license") || has("licence") || has("notice") || has("copying") ||
            has("use_policy"));
}

bool is_side_file(const std::filesystem::path& name) {
    const std::string file = name.filename();
    if (!is_among(name.parent_path().string(), {"", "additional_chat_templates"}) ||
        file.starts_with('.') || is_among(file, {"config.json", "hf_quant_config.json"}) ||
        file.ends_with(".index.json")) {
        return false;
    }
    return is_licence(file) || is_among(name.extension().string(),
                                        {".jinja", ".json", ".model", ".py", ".tiktoken", ".txt"});
}

}  // namespace halfbyte
