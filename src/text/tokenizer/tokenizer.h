#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/tokens.h"

namespace halfbyte {

class Meter;
struct Requester;

class TooManyTokens : public Error {
public:
    TooManyTokens() : Error("the text has too many tokens") {}
};

/// Byte-level BPE from a model folder's tokenizer.json or tiktoken.model, set up as transformers'
/// AutoTokenizer sets it up. Thread-safe, and cheap to copy.
class Tokenizer {
public:
    explicit Tokenizer(const std::filesystem::path& folder);

    /// `add_special_tokens` adds what the post-processor puts around a text, such as a BOS.
    /// Throws Error if the text is not UTF-8. Each `mark` is left out, and no added token is found
    /// across one or right before one.
    std::vector<TokenId> encode(std::string_view text, bool add_special_tokens,
                                std::string_view mark = {}) const;

    /// For a requester, whose budget it draws on until it returns. Throws TooManyTokens as soon as
    /// it is plain that there are more than `at_most`.
    std::vector<TokenId> encode(std::string_view text, bool add_special_tokens,
                                std::string_view mark, const Requester& requester,
                                std::size_t at_most) const;

    /// Puts `mark` into each of the `chosen` added tokens that `text` spells, and into the start of
    /// one at its end, which the next text could complete. The marks are charged to `meter`.
    void mark_as_text(std::string& text, std::string_view mark,
                      const std::function<bool(TokenId)>& chosen, Meter& meter) const;

    /// Always valid UTF-8: broken bytes become U+FFFD.
    std::string decode(std::span<const TokenId> ids, bool skip_special_tokens) const;

    /// May be part of a character. Empty for an id that has no token.
    std::string_view bytes_of(TokenId id) const;

    bool is_special(TokenId id) const;

    /// `token` is spelled as in tokenizer.json: "<think>", but "Ġthe" for " the".
    std::optional<TokenId> find(std::string_view token) const;

    /// One more than the highest id. A model's embedding table may be padded beyond it.
    int vocab_size() const;

    /// The `eos_token` of tokenizer_config.json.
    std::optional<TokenId> eos_token() const;

private:
    struct Parts;
    std::shared_ptr<const Parts> parts_;
};

std::string without_marks(std::string_view text, std::string_view mark);

}  // namespace halfbyte
