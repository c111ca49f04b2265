#include <fmt/format.h>

#include <array>

#include "text/tokenizer/byte_level.h"
#include "toolkit/synth/side_files.h"

namespace halfbyte {
namespace {

constexpr int kBytes = 256;

struct AddedToken {
    const char* content;
    bool special = false;
    bool stops = false;
};

constexpr auto kAddedTokens = std::to_array<AddedToken>({
    {.content = "<|endoftext|>", .special = true, .stops = true},
    {.content = "[gMASK]", .special = true},
    {.content = "<sop>", .special = true},
    {.content = "<|system|>", .special = true},
    {.content = "<|user|>", .special = true, .stops = true},
    {.content = "<|assistant|>", .special = true},
    {.content = "<|observation|>", .special = true, .stops = true},
    {"<think>"},
    {"</think>"},
    {"<tool_call>"},
    {"</tool_call>"},
    {"<tool_response>"},
    {"</tool_response>"},
    {"<arg_key>"},
    {"</arg_key>"},
    {"<arg_value>"},
    {"</arg_value>"},
});
constexpr int kAddedCount = kAddedTokens.size();

/// As it stands in a JSON string. The words run " a" to " z", then " aa" and so on.
std::string spelling_of_token(TokenId id) {
    if (id < kBytes) {
        return (id == '"' || id == '\\' ? "\\" : "") + spelling_of(id);
    }
    std::string word = spelling_of(' ');
    for (int rest = id - kBytes; rest >= 0; rest = rest / 26 - 1) {
        word += static_cast<char>('a' + rest % 26);
    }
    return word;
}

}  // namespace

int smallest_vocab_size() {
    return kBytes + kAddedCount;
}

std::vector<TokenId> stop_tokens(int vocab_size) {
    std::vector<TokenId> ids;
    for (int i = 0; i < kAddedCount; ++i) {
        if (kAddedTokens[i].stops) {
            ids.push_back(vocab_size - kAddedCount + i);
        }
    }
    return ids;
}

std::string tokenizer_json(int vocab_size) {
    TokenId id = 0;
    std::vector<std::string> vocab;
    for (; id < vocab_size - kAddedCount; ++id) {
        vocab.push_back(fmt::format(R"("{}": {})", spelling_of_token(id), id));
    }
    std::vector<std::string> added;
    added.reserve(kAddedCount);
    for (const AddedToken& token : kAddedTokens) {
        added.push_back(
            fmt::format(R"({{"id": {}, "content": "{}", "special": {}, "single_word": false, )"
                        R"("lstrip": false, "rstrip": false, "normalized": false}})",
                        id++, token.content, token.special));
    }

    // With ignore_merges, a word is a token although no merge leads to it.
    return fmt::format(R"({{
  "version": "1.0",
  "added_tokens": [
    {0}
  ],
  "pre_tokenizer": {1},
  "decoder": {1},
  "model": {{
    "type": "BPE",
    "ignore_merges": true,
    "merges": [],
    "vocab": {{
      {2}
    }}
  }}
}}
)",
                       fmt::join(added, ",\n    "),
                       R"({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, )"
                       R"("use_regex": true})",
                       fmt::join(vocab, ",\n      "));
}

std::string tokenizer_config_json() {
    constexpr const char* kTemplate =
        "[gMASK]<sop>"
        "{% for message in messages %}"
        "<|{{ 'observation' if message.role == 'tool' else message.role }}|>"
        "{{ message.content or '' }}"
        "{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>{% endif %}";
    return fmt::format(R"({{
  "tokenizer_class": "PreTrainedTokenizerFast",
  "eos_token": "{0}",
  "pad_token": "{0}",
  "chat_template": "{1}"
}}
)",
                       kAddedTokens.front().content, kTemplate);
}

}  // namespace halfbyte
