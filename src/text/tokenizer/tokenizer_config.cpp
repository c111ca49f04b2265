// What transformers 5 does to tokenizer.json. It reads the other files for added and special
// tokens, and for three tokenizer classes it keeps only the file's tables and post-processor. It
// ignores add_eos_token and clean_up_tokenization_spaces, and so do we.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "base/error.h"
#include "base/json_fields.h"
#include "base/strings.h"
#include "text/tokenizer/load.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

constexpr const char* kQwen2Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|)"
    R"(\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr const char* kQwen35Pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}|)"
    R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr const char* kKimiClass = "TikTokenTokenizer";

// In the order in which missing ones get their ids.
constexpr std::array kStandardNames{"bos_token", "eos_token", "unk_token", "sep_token",
                                    "pad_token", "cls_token", "mask_token"};

constexpr std::array kClassesWithBos{"LlamaTokenizer", "CodeLlamaTokenizer", "GemmaTokenizer",
                                     "CohereTokenizer"};

enum class TokenizerClass { generic, gpt2, qwen2, qwen3_5 };

struct SpecialTokens {
    std::vector<AddedToken> named;
    std::vector<AddedToken> extra;
};

/// A link that leads nowhere counts, so that reading it reports the damage.
bool has_entry(const fs::path& path) {
    return fs::exists(fs::symlink_status(path));
}

Json read_if_present(const fs::path& path) {
    if (!has_entry(path)) {
        return Json::object();
    }
    Json content = read_json_file(path);
    if (!content.is_object()) {
        fail("{}: is not a JSON object", path.string());
    }
    return content;
}

std::string text_of(const Json& object, const char* key) {
    const Json& value = member(object, key);
    return value.is_string() ? value.get<std::string>() : "";
}

/// For some model types, transformers distrusts the class that the checkpoint names. It
/// looks only at the outer type of a config that has a `text_config`.
TokenizerClass choose_class(const Json& config, const Json& model_config) {
    const std::string model_type = text_of(model_config, "model_type");
    if (model_type.starts_with("glm4") || model_type.starts_with("granite") ||
        model_type == "kimi_k25") {
        return TokenizerClass::generic;
    }
    if (is_among(model_type, {"qwen3_5", "qwen3_5_moe", "qwen3_5_moe_text"})) {
        return TokenizerClass::qwen3_5;
    }
    std::string name = text_of(config, "tokenizer_class");
    if (name.empty()) {
        name = text_of(model_config, "tokenizer_class");
    }
    if (name.starts_with("Qwen2Tokenizer") || model_type == "qwen2" ||
        (name.empty() && (model_type == "qwen3" || model_type == "qwen3_moe"))) {
        return TokenizerClass::qwen2;
    }
    if (name.starts_with("Qwen3_5Tokenizer") || (name.empty() && model_type == "qwen3_5_text")) {
        return TokenizerClass::qwen3_5;
    }
    if (name.starts_with("GPT2Tokenizer") || (name.empty() && model_type == "gpt2")) {
        return TokenizerClass::gpt2;
    }
    return TokenizerClass::generic;
}

void apply_class(TokenizerClass kind, Json& config, TokenizerSpec& spec) {
    const bool qwen = kind != TokenizerClass::gpt2;
    spec.nfc = qwen;
    spec.pre_tokenizer = {.add_prefix_space = member(config, "add_prefix_space") == true,
                          .use_gpt2_pattern = !qwen};
    if (qwen) {
        spec.pre_tokenizer.splits.push_back(
            {.pattern = kind == TokenizerClass::qwen2 ? kQwen2Pattern : kQwen35Pattern});
    }
    spec.bpe.ignore_merges = false;
    spec.bpe.unknown_token.reset();
    spec.added_tokens.clear();
    for (const char* name : {"unk_token", "eos_token", qwen ? "pad_token" : "bos_token"}) {
        config.emplace(name, "<|endoftext|>");
    }
}

void rename_additional_tokens(Json& config) {
    if (const auto found = config.find("additional_special_tokens"); found != config.end()) {
        Json tokens = std::move(*found);
        config.erase(found);
        config.emplace("extra_special_tokens", std::move(tokens));
    }
}

/// Older checkpoints name their special tokens in special_tokens_map.json, which then wins.
void merge_special_tokens_map(const fs::path& folder, Json& config) {
    const Json names = read_if_present(folder / "special_tokens_map.json");
    for (const auto& [name, token] : names.items()) {
        config[name] = token;
    }
    if (member(config, "extra_special_tokens") == Json::object()) {
        config.erase("extra_special_tokens");
    }
    rename_additional_tokens(config);
}

SpecialTokens read_special_tokens(const Json& config) {
    SpecialTokens tokens;
    for (const char* name : kStandardNames) {
        if (const Json& token = member(config, name); !token.is_null()) {
            tokens.named.push_back(read_added_token(token, true));
        }
    }
    for (const auto& [name, token] : config.items()) {
        const bool standard = std::ranges::count(kStandardNames, name) > 0;
        if (name.ends_with("_token") && !standard &&
            (token.is_string() || token.contains("content"))) {
            tokens.named.push_back(read_added_token(token, true));
        }
    }
    const Json& extra = member(config, "extra_special_tokens");
    for (const Json& token : extra) {
        (extra.is_object() ? tokens.named : tokens.extra).push_back(read_added_token(token, true));
    }
    return tokens;
}

bool has_token(const std::vector<AddedToken>& tokens, const std::string& content) {
    return std::ranges::find(tokens, content, &AddedToken::content) != tokens.end();
}

std::map<TokenId, AddedToken> read_added_tokens_decoder(const Json& decoder) {
    std::map<TokenId, AddedToken> tokens;
    for (const auto& [key, entry] : decoder.items()) {
        TokenId id = 0;
        if (std::from_chars(key.data(), key.data() + key.size(), id).ec != std::errc()) {
            fail("added_tokens_decoder has the key \"{}\", which is not an id", key);
        }
        tokens[id] = read_added_token(entry);
    }
    return tokens;
}

/// What stands in for added_tokens_decoder where the config has none.
std::map<TokenId, AddedToken> gather_added_tokens(const fs::path& folder,
                                                  const std::vector<AddedToken>& of_file,
                                                  const SpecialTokens& special) {
    std::map<TokenId, AddedToken> tokens;
    const Json ids = read_if_present(folder / "added_tokens.json");
    for (const auto& [content, id] : ids.items()) {
        const bool listed = has_token(special.named, content) || has_token(special.extra, content);
        tokens[read_token_id(id)] = {.content = content, .special = listed, .normalized = !listed};
    }
    for (const AddedToken& token : of_file) {
        tokens[token.id] = token;
    }
    return tokens;
}

void add_tokens(const std::map<TokenId, AddedToken>& declared, const SpecialTokens& special,
                TokenizerClass kind, std::vector<AddedToken>& tokens) {
    for (const auto& [id, token] : declared) {
        tokens.push_back(token);
        tokens.back().special = token.special || has_token(special.named, token.content);
    }
    for (const auto* list : {&special.named, &special.extra}) {
        for (const AddedToken& token : *list) {
            if (kind == TokenizerClass::qwen2) {  // which resets their flags
                tokens.push_back({.content = token.content, .special = true});
            } else if (!has_token(tokens, token.content)) {
                tokens.push_back(token);
            }
        }
    }
}

/// transformers 5 drops add_bos_token, and with it the BOS that DeepSeek's models were trained
/// with. Version 4 obeyed it in these classes, where it is on by default, and SGLang still does.
bool class_adds_bos(const Json& config) {
    const std::string name = text_of(config, "tokenizer_class");
    const auto is_named = [&](const char* prefix) { return name.starts_with(prefix); };
    return std::ranges::any_of(kClassesWithBos, is_named) &&
           member(config, "add_bos_token") != false;
}

void apply_config(const fs::path& folder, Json config, TokenizerSpec& spec) {
    const TokenizerClass kind = choose_class(config, read_if_present(folder / "config.json"));
    const std::vector<AddedToken> of_file = spec.added_tokens;
    if (kind != TokenizerClass::generic) {
        apply_class(kind, config, spec);
    }

    rename_additional_tokens(config);
    const bool declares_tokens = config.contains("added_tokens_decoder");
    if (!declares_tokens) {
        merge_special_tokens_map(folder, config);
    }
    const SpecialTokens special = read_special_tokens(config);
    add_tokens(declares_tokens ? read_added_tokens_decoder(config.at("added_tokens_decoder"))
                               : gather_added_tokens(folder, of_file, special),
               special, kind, spec.added_tokens);

    spec.split_special_tokens = member(config, "split_special_tokens") == true;
    if (const Json& eos = member(config, "eos_token"); !eos.is_null()) {
        spec.eos_token = read_added_token(eos).content;
    }
    if (const Json& bos = member(config, "bos_token"); !bos.is_null() && class_adds_bos(config)) {
        spec.opening_token = read_added_token(bos).content;
    }
}

TokenizerSpec load_tokenizer_json(const fs::path& file, Json config) {
    TokenizerSpec spec = read_tokenizer_json(file);
    apply_config(file.parent_path(), std::move(config), spec);
    return spec;
}

TokenizerSpec load_kimi_tokenizer(const fs::path& file, const Json& config) {
    if (text_of(config, "tokenizer_class") != kKimiClass) {
        fail(
            "{}: holds no split pattern, and only Kimi's is known; it needs a "
            "tokenizer_config.json whose tokenizer_class is {}",
            file.string(), kKimiClass);
    }
    TokenizerSpec spec = read_tiktoken_model(
        file, read_added_tokens_decoder(member(config, "added_tokens_decoder")));

    const Json& eos = member(config, "eos_token");
    spec.eos_token = eos.is_null() ? "[EOS]" : read_added_token(eos).content;
    if (!has_token(spec.added_tokens, spec.eos_token)) {
        fail("{}: the eos_token \"{}\" is not in the added_tokens_decoder of tokenizer_config.json",
             file.string(), spec.eos_token);
    }
    return spec;
}

}  // namespace

TokenizerSpec load_tokenizer_spec(const fs::path& folder) {
    const fs::path config_path = folder / "tokenizer_config.json";
    Json config = read_if_present(config_path);

    // Some copies of Kimi have a converted tokenizer.json too, which its class does not read.
    const fs::path ranks = folder / "tiktoken.model";
    const fs::path json = folder / "tokenizer.json";
    const bool is_kimi =
        has_entry(ranks) && (!has_entry(json) || text_of(config, "tokenizer_class") == kKimiClass);
    try {
        TokenizerSpec spec = is_kimi ? load_kimi_tokenizer(ranks, config)
                                     : load_tokenizer_json(json, std::move(config));
        spec.file = is_kimi ? ranks : json;
        return spec;
    } catch (const Json::exception& error) {
        fail("{}: a special or added token is malformed: {}", config_path.string(),
             reason_of(error));
    }
}

}  // namespace halfbyte
