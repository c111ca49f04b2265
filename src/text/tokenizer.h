#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/tokens.h"

namespace halfbyte {

/// Byte-level BPE from a model folder's tokenizer.json. Thread-safe.
class Tokenizer {
public:
    explicit Tokenizer(const std::filesystem::path& folder);

    /// `add_special_tokens` adds what the post-processor puts around a text, such as a BOS.
    std::vector<TokenId> encode(std::string_view text, bool add_special_tokens) const;

    /// Always valid UTF-8: broken bytes become U+FFFD.
    std::string decode(std::span<const TokenId> ids, bool skip_special_tokens) const;

    /// May be part of a character. Empty for an id that has no token.
    std::string_view bytes_of(TokenId id) const;

    bool is_special(TokenId id) const;
    std::optional<TokenId> find(std::string_view token) const;
};

}  // namespace halfbyte
