#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/tokens.h"

namespace halfbyte {

/// Token t is allowed if bit t % 32 of word t / 32 is set. At least one is.
using TokenMask = std::vector<std::uint32_t>;

/// Null allows every token.
using SharedMask = std::shared_ptr<const TokenMask>;

/// Follows one output. Its answers depend on that output's tokens alone.
class Matcher {
public:
    virtual ~Matcher() = default;

    /// The mask for the next token, and the one after each of `drafts`, up to the first draft that
    /// is forbidden. The matcher stays where it is, so a rejection has nothing to undo.
    virtual std::vector<SharedMask> masks(std::span<const TokenId> drafts) = 0;

    /// False if the token is forbidden. That can follow only a place which no token of the
    /// vocabulary continues, and whose mask is therefore null.
    virtual bool advance(TokenId token) = 0;
};

/// What an output may be. Thread-safe.
class Constraint {
public:
    virtual ~Constraint() = default;

    virtual std::unique_ptr<Matcher> start() const = 0;
};

}  // namespace halfbyte
