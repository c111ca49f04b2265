#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "base/tokens.h"

namespace halfbyte {

/// Token t is allowed if bit t % 32 of word t / 32 is set. At least one is.
using TokenMask = std::vector<std::uint32_t>;

/// Null allows every token.
using SharedMask = std::shared_ptr<const TokenMask>;

inline bool allows(const SharedMask& mask, TokenId token) {
    return !mask || ((*mask)[token / 32] >> token % 32 & 1) != 0;
}

/// Follows one output. Its answers depend on that output's tokens alone. It is for one thread at a
/// time, and is of no more use once a call has thrown.
class Matcher {
public:
    virtual ~Matcher() = default;

    /// The mask for the next token, and the one after each of `drafts`, up to the first draft that
    /// is forbidden. They end before a place that no token of the vocabulary continues, so there
    /// may be none. The matcher stays where it is, so a rejection has nothing to undo.
    ///
    /// This and `advance` may be slow. They throw an Error that names the limit if they outrun
    /// their budget of time or memory.
    virtual std::vector<SharedMask> masks(std::span<const TokenId> drafts) = 0;

    /// False if the token is forbidden.
    virtual bool advance(TokenId token) = 0;

    /// As `advance` over `tokens` and then `masks`, if that takes only a few look-ups. If not, it
    /// changes nothing. It neither waits nor throws, so the engine's thread may call it.
    virtual std::optional<std::vector<SharedMask>> recall(std::span<const TokenId> /*tokens*/,
                                                          std::span<const TokenId> /*drafts*/) {
        return std::nullopt;
    }

    /// Matchers for which this is the same work one at a time.
    virtual const void* shared_state() const { return this; }
};

/// What an output may be. Thread-safe.
class Constraint {
public:
    virtual ~Constraint() = default;

    /// Quick. Once `ended` is signalled, the matcher's slow calls soon throw.
    virtual std::unique_ptr<Matcher> start(std::stop_token ended) const = 0;
};

}  // namespace halfbyte
