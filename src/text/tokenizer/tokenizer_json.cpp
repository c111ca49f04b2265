#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/json_fields.h"
#include "base/parse_json.h"
#include "text/tokenizer/load.h"

namespace halfbyte {
namespace {

constexpr TokenId kHighestTokenId = (1 << 24) - 1;
constexpr std::size_t kMostUnusedIds = 1 << 18;  // each takes room in the table of tokens

// Digits asks Rust, not Oniguruma, and so also knows the numbers that Unicode 17 added.
constexpr const char* kDigitPattern = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";

[[noreturn]] void refuse(std::string_view part, std::string_view kind) {
    fail("the {} {} is not supported; only byte-level BPE tokenizers are", part, kind);
}

std::string kind_of(const Json& step) {
    return step.at("type").get<std::string>();
}

/// A stage of the pipeline as a flat list: it may be absent, one step, or a Sequence of stages.
std::vector<const Json*> steps_of(const Json& stage, const char* sequence_key) {
    if (stage.is_null()) {
        return {};
    }
    if (kind_of(stage) != "Sequence") {
        return {&stage};
    }
    std::vector<const Json*> steps;
    for (const Json& inner : stage.at(sequence_key)) {
        const std::vector<const Json*> inner_steps = steps_of(inner, sequence_key);
        steps.insert(steps.end(), inner_steps.begin(), inner_steps.end());
    }
    return steps;
}

void read_vocabulary_entry(const std::string& token, const Json& id, BpeSpec& bpe) {
    if (!id.is_number()) {
        fail("the token \"{}\" has no number for an id", token);
    }
    bpe.vocabulary.insert_or_assign(token, read_token_id(id));
}

/// A pair of tokens, or in the older spelling "left right".
void read_merge(Json& merge, BpeSpec& bpe) {
    if (auto* pair = merge.get_ptr<Json::array_t*>();
        pair != nullptr && pair->size() == 2 && std::ranges::all_of(*pair, &Json::is_string)) {
        bpe.merges.emplace_back(std::move(pair->front().get_ref<std::string&>()),
                                std::move(pair->back().get_ref<std::string&>()));
        return;
    }
    const std::string_view joined = merge.is_string() ? merge.get<std::string_view>() : "";
    if (joined.starts_with("#version")) {
        return;
    }
    const std::size_t space = joined.find(' ');
    if (space == std::string_view::npos || space != joined.rfind(' ')) {
        fail("merge {} is not a pair of tokens", bpe.merges.size() + 1);
    }
    bpe.merges.emplace_back(joined.substr(0, space), joined.substr(space + 1));
}

/// The two large tables go straight into `bpe`. As a tree they would take longer to build than the
/// whole tokenizer does.
Json parse_streaming_tables(std::string_view text, BpeSpec& bpe) {
    const JsonStream vocabulary = {
        .path = {"model", "vocab"},
        .is_object = true,
        .take = [&](const std::string& token, Json& id) { read_vocabulary_entry(token, id, bpe); },
    };
    const JsonStream merges = {
        .path = {"model", "merges"},
        .take = [&](const std::string& /*key*/, Json& merge) { read_merge(merge, bpe); },
    };
    return parse_json(text, {.streams = {vocabulary, merges}});
}

void read_model(const Json& model, BpeSpec& bpe) {
    // The oldest files name no type.
    const auto kind = model.value("type", model.contains("merges") ? "BPE" : "without merges");
    if (kind != "BPE") {
        refuse("model", kind);
    }
    for (const char* option :
         {"byte_fallback", "dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
        const Json& value = member(model, option);
        if (!(value.is_null() || value == false || value == 0 || value == Json(""))) {
            refuse("BPE option", option);
        }
    }
    if (bpe.vocabulary.empty()) {
        fail("the model has no vocabulary");
    }
    for (const auto& [token, id] : bpe.vocabulary) {
        if (std::cmp_greater(id, bpe.vocabulary.size() + kMostUnusedIds)) {
            fail("the token \"{}\" has the id {}, though there are only {} tokens", token, id,
                 bpe.vocabulary.size());
        }
    }
    bpe.ignore_merges = member(model, "ignore_merges") == true;
    bpe.fuse_unknown = member(model, "fuse_unk") == true;
    if (const Json& unknown = member(model, "unk_token"); !unknown.is_null()) {
        bpe.unknown_token = unknown.get<std::string>();
    }
}

/// Of a stage that may have steps of only one kind.
std::size_t count_steps(const Json& root, const std::string& stage, std::string_view kind) {
    const std::vector<const Json*> steps =
        steps_of(member(root, stage.c_str()), (stage + "s").c_str());
    for (const Json* step : steps) {
        if (kind_of(*step) != kind) {
            refuse(stage, kind_of(*step));
        }
    }
    return steps.size();
}

SplitBehavior read_behavior(const std::string& name) {
    using enum SplitBehavior;
    for (const auto& [known, behavior] : {std::pair{"Removed", removed},
                                          {"Isolated", isolated},
                                          {"MergedWithPrevious", merged_with_previous},
                                          {"MergedWithNext", merged_with_next},
                                          {"Contiguous", contiguous}}) {
        if (name == known) {
            return behavior;
        }
    }
    fail("the Split behavior {} is unknown", name);
}

SplitRule read_split(const Json& step) {
    if (kind_of(step) == "Digits") {
        const bool individual = step.at("individual_digits").get<bool>();
        return {.pattern = kDigitPattern,
                .behavior = individual ? SplitBehavior::isolated : SplitBehavior::contiguous};
    }
    if (kind_of(step) != "Split") {
        refuse("pre-tokenizer", kind_of(step));
    }
    const Json& pattern = step.at("pattern");
    const bool is_literal = pattern.contains("String");
    return {.pattern = pattern.at(is_literal ? "String" : "Regex").get<std::string>(),
            .is_literal = is_literal,
            .behavior = read_behavior(step.at("behavior").get<std::string>()),
            .invert = step.value("invert", false)};
}

PreTokenizerSpec read_pre_tokenizer(const Json& stage) {
    PreTokenizerSpec spec;
    bool byte_level = false;
    for (const Json* step : steps_of(stage, "pretokenizers")) {
        if (byte_level) {
            fail("the pre-tokenizer {} after ByteLevel is not supported", kind_of(*step));
        }
        byte_level = kind_of(*step) == "ByteLevel";
        if (byte_level) {
            spec.add_prefix_space = step->at("add_prefix_space").get<bool>();
            spec.use_gpt2_pattern = step->value("use_regex", true);
        } else {
            spec.splits.push_back(read_split(*step));
        }
    }
    if (!byte_level) {
        refuse("pre-tokenizer", "without a ByteLevel step");
    }
    return spec;
}

void read_post_template(const Json& step, TokenizerSpec& spec) {
    int texts = 0;
    for (const Json& item : step.at("single")) {
        if (item.contains("Sequence")) {
            ++texts;
            continue;
        }
        const auto name = item.at("SpecialToken").at("id").get<std::string>();
        for (const Json& id : step.at("special_tokens").at(name).at("ids")) {
            (texts == 0 ? spec.prefix : spec.suffix).push_back(read_token_id(id));
        }
    }
    if (texts != 1) {
        fail("the post-processor's template must hold the text once, not {} times", texts);
    }
}

void read_post_processor(const Json& stage, TokenizerSpec& spec) {
    bool has_template = false;
    for (const Json* step : steps_of(stage, "processors")) {
        const std::string kind = kind_of(*step);
        if (kind == "ByteLevel") {
            continue;  // changes only offsets
        }
        if (kind != "TemplateProcessing" || has_template) {
            fail("the post-processor {}{} is not supported", kind,
                 has_template ? " after a template" : "");
        }
        read_post_template(*step, spec);
        has_template = true;
    }
}

TokenizerSpec read_spec(std::string_view text) {
    TokenizerSpec spec;
    const Json root = parse_streaming_tables(text, spec.bpe);
    read_model(root.at("model"), spec.bpe);
    spec.nfc = count_steps(root, "normalizer", "NFC") > 0;
    spec.pre_tokenizer = read_pre_tokenizer(member(root, "pre_tokenizer"));
    if (count_steps(root, "decoder", "ByteLevel") != 1) {
        refuse("decoder", "without exactly one ByteLevel step");
    }
    read_post_processor(member(root, "post_processor"), spec);
    for (const Json& entry : member(root, "added_tokens")) {
        spec.added_tokens.push_back(read_added_token(entry));
        spec.added_tokens.back().id = read_token_id(entry.at("id"));
    }
    return spec;
}

}  // namespace

TokenizerSpec read_tokenizer_json(const std::filesystem::path& path) {
    const std::string text = read_text_file(path);
    try {
        return read_spec(text);
    } catch (const Error& error) {
        fail("{}: {}", path.string(), error.what());
    } catch (const Json::exception& error) {
        fail("{}: is not a tokenizer: {}", path.string(), reason_of(error));
    }
}

AddedToken read_added_token(const Json& entry, bool make_special) {
    if (entry.is_string()) {
        return {.content = entry.get<std::string>(), .special = true};
    }
    const bool special = make_special || entry.value("special", false);
    return {.content = entry.at("content").get<std::string>(),
            .special = special,
            .normalized = entry.value("normalized", !special),
            .single_word = entry.value("single_word", false),
            .lstrip = entry.value("lstrip", false),
            .rstrip = entry.value("rstrip", false)};
}

TokenId read_token_id(const Json& id) {
    if (!id.is_number_unsigned() || id.get<std::uint64_t>() > kHighestTokenId) {
        fail("the token id {} is not a whole number from 0 to {}", id.dump(), kHighestTokenId);
    }
    return id.get<TokenId>();
}

}  // namespace halfbyte
