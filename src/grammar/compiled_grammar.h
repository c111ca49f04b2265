#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>

#include "grammar/token_automaton.h"

namespace halfbyte::grammar {

/// A grammar with what its requests have worked out so far. Thread-safe.
class CompiledGrammar {
public:
    /// Once states and masks have grown by `most_growth` bytes, they are forgotten.
    CompiledGrammar(OutputGrammar grammar, std::shared_ptr<const Vocabulary> vocabulary,
                    std::size_t most_growth, const Deadline& deadline);

    static std::shared_ptr<const Constraint> constraint(std::shared_ptr<CompiledGrammar> grammar,
                                                        std::optional<int> thinking_budget);

    std::size_t bytes() const { return grammar_.network.bytes() + learned_bytes_; }

private:
    class Rules;
    class Follower;

    const OutputGrammar grammar_;
    const std::shared_ptr<const Vocabulary> vocabulary_;
    const std::size_t most_growth_;

    std::mutex mutex_;
    std::shared_ptr<TokenAutomaton> automaton_;
    std::size_t full_at_ = 0;  // in its bytes
    std::atomic<std::size_t> learned_bytes_ = 0;
};

}  // namespace halfbyte::grammar
