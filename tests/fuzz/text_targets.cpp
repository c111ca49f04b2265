#include <algorithm>
#include <array>
#include <random>

#include "base/files.h"
#include "fuzz/targets.h"
#include "support/model_text.h"
#include "text/chat_template.h"
#include "text/dialects/dialect.h"
#include "text/jinja/json_reader.h"
#include "text/jinja/template.h"
#include "text/output/channels.h"
#include "text/output/output_parser.h"
#include "text/tokenizer/tokenizer.h"
#include "text/utf8.h"

namespace halfbyte::fuzz {
namespace {

constexpr const char* kTokenizerFixtures = "tests/fixtures/tokenizers";
constexpr const char* kLanguageFixture = "tests/fixtures/templates/language.json";

void ensure_utf8(std::string_view text) {
    ensure(!find_invalid_utf8(text), "text comes out as valid UTF-8");
}

/// Returns whether the text came back unchanged.
bool encode_and_decode(const Tokenizer& tokenizer, std::string_view bytes) {
    std::vector<TokenId> ids;
    for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
        ids.push_back(bytes[i] * 8 + bytes[i + 1]);
    }
    ensure_utf8(tokenizer.decode(ids, true));

    const std::string text = to_valid_utf8(bytes);
    tokenizer.eos_token();
    return tokenizer.decode(tokenizer.encode(text, false), false) == text;
}

void use_fixture_tokenizers(std::string_view bytes) {
    static const auto tokenizers = [] {
        const std::filesystem::path folder = kTokenizerFixtures;
        return std::array{Tokenizer(folder / "llama3"), Tokenizer(folder / "deepseek"),
                          Tokenizer(folder / "qwen"), Tokenizer(folder / "smollm2")};
    }();
    ensure(encode_and_decode(tokenizers[0], bytes), "without a normalizer, tokens lose nothing");
    const Tokenizer& other = tokenizers[1 + bytes.size() % 3];
    encode_and_decode(other, bytes);
    other.encode(bytes, true);
}

/// Keeps the tokens of a few letters, so that most changes fall on the file's other parts.
void shrink_tables(Json& model) {
    const auto is_foreign = [](const std::string& text) {
        return text.find_first_not_of("atheĠ [\",]") != std::string::npos;
    };
    Json vocabulary = Json::object();
    for (const auto& [token, id] : model["vocab"].items()) {
        if (!is_foreign(token)) {
            vocabulary[token] = vocabulary.size();
        }
    }
    model["vocab"] = vocabulary;
    std::erase_if(model["merges"].get_ref<Json::array_t&>(),
                  [&](const Json& merge) { return is_foreign(bytes_of(merge)); });
}

/// `size_of_piece` is in characters and markers.
template <class Size>
OutputParts parse_in_pieces(const ParserRules& rules, std::string_view text, bool end_of_turn,
                            Size size_of_piece) {
    OutputParser parser(rules);
    OutputParts joined;
    const auto add = [&](const OutputParts& parts) {
        for (const OutputPart& part : parts) {
            ensure_utf8(part.text);
            ensure_utf8(part.name);
            append_part(joined, part);
        }
    };
    while (!text.empty()) {
        std::size_t bytes = 0;
        for (std::size_t left = size_of_piece(); left > 0 && bytes < text.size(); --left) {
            bytes += first_unit(rules, text.substr(bytes)).size();
        }
        add(push_model_text(parser, rules, text.substr(0, bytes)));
        text.remove_prefix(bytes);
    }
    add(parser.finish(end_of_turn));
    return joined;
}

}  // namespace

/// A tokenizer's folder with a "text", or else bytes for the fixtures' tokenizers.
void run_tokenizer(std::string_view input) {
    static const TempFolder folder;
    const Json files = described(input);
    if (files.is_null()) {
        use_fixture_tokenizers(input);
        return;
    }
    lay_out(folder, files,
            {"tokenizer.json", "tokenizer_config.json", "config.json", "special_tokens_map.json",
             "added_tokens.json", "chat_template.json"});
    const Tokenizer tokenizer(folder.path());
    encode_and_decode(tokenizer, bytes_of(member(files, "text")));
    tokenizer.encode("", true);
    ChatTemplate::load(folder.path());
}

Inputs tokenizer_seeds() {
    Inputs seeds;
    const std::filesystem::path folder = kTokenizerFixtures;
    for (const Json& test : read_json_file(folder / "expected.json")) {
        Json files = gather(folder / bytes_of(test["folder"]),
                            {"tokenizer.json", "tokenizer_config.json", "config.json"});
        for (const auto& [name, keys] : test["changes"].items()) {
            files[name].update(keys);
        }
        shrink_tables(files["tokenizer.json"]["model"]);
        files["text"] = test["encodings"][1][0];
        seeds.push_back(bytes_of(files));
        seeds.push_back(bytes_of(test["encodings"].back()[0]));
    }
    return seeds;
}

/// A template.
void run_jinja(std::string_view input) {
    static const jinja::Value variables =
        jinja::from_json(read_json_file(kLanguageFixture)["variables"]);
    // A template that spent the real limits would take the time of a hundred thousand others.
    jinja::render_limits = {.steps = 20'000, .bytes = 1 << 20};
    const jinja::Template compiled(std::string(input), "fuzz.jinja");
    ensure_utf8(compiled.render(variables.entries()));
}

Inputs jinja_seeds() {
    Inputs seeds = {read_text_file("models/tiny-glm/chat_template.jinja")};
    const Json fixture = read_json_file(kLanguageFixture);
    for (const Json& test : fixture["cases"]) {
        const std::string source = bytes_of(test["template"]);
        if (test.contains("output")) {
            seeds.push_back(source);
        }
        for (std::size_t i = 0; i < member(test, "outputs").size(); ++i) {
            if (!test["outputs"][i].is_null() && (seeds.size() + i) % 4 == 0) {
                seeds.push_back("{% set x = " + bytes_of(fixture["values"][i]) + " %}" + source);
            }
        }
    }
    return seeds;
}

const CallSyntax* syntax_described(const Json& test) {
    const std::array all = {&kGlmDialect,        &kQwenDialect,        &kGraniteDialect,
                            &kQwenXmlDialect,    &kDeepseekV31Dialect, &kDeepseekV32Dialect,
                            &kDeepseekV4Dialect, &kHarmonyDialect,     &kKimiDialect};
    return all[choice_of(test, "calls",
                         {"glm", "json", "list", "xml", "v31", "v32", "v4", "harmony", "kimi"})]
        ->calls;
}

/// A model's "text", and the rules to read it by.
void run_output(std::string_view input) {
    const Json test = described(input);
    const Json& schemas = member(test, "schemas");
    const CallSyntax* calls = syntax_described(test);
    const ParserRules rules = {
        static_cast<ReasoningStart>(choice_of(test, "reasoning", {"none", "inside", "optional"})),
        member(test, "calls") == "none" ? nullptr : calls,
        std::make_shared<const Json>(schemas.is_object() ? schemas : Json::object()),
        member(test, "formed") == true, calls->in_channels ? channels::kAnalysis : kThinkTags};
    const std::string text = to_valid_utf8(test.is_null() ? input : bytes_of(member(test, "text")));
    const bool ended = member(test, "cut_short") != true;

    std::minstd_rand random(text.size());
    const OutputParts whole = parse_in_pieces(rules, text, ended, [&] { return text.size(); });
    ensure(parse_in_pieces(rules, text, ended, [] { return 1; }) == whole &&
               parse_in_pieces(rules, text, ended, [&] { return random() % 16; }) == whole,
           "the parts do not depend on how the text was cut");
}

}  // namespace halfbyte::fuzz
