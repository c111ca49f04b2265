#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>

#include "text/grammar/token_automaton.h"

namespace halfbyte::grammar {

/// A grammar with what its requests have worked out so far. Its memory stays reserved for one
/// tenant while it lives. Thread-safe.
class CompiledGrammar {
public:
    /// It uses up the meter that compiled the grammar. Once states and masks have grown by
    /// `most_growth` bytes, they are forgotten.
    CompiledGrammar(OutputGrammar grammar, std::shared_ptr<const Vocabulary> vocabulary,
                    std::size_t most_growth, const GrammarLimits& limits,
                    const Requester& requester, CompileMeter& meter);

    /// Its matchers also stop when `left` is signalled.
    static std::shared_ptr<const Constraint> constraint(std::shared_ptr<CompiledGrammar> grammar,
                                                        std::optional<int> thinking_budget,
                                                        std::stop_token left = {});

    std::size_t bytes() const { return network_memory_.bytes() + learned_bytes_; }

private:
    class Rules;
    class Turn;
    class Follower;

    void begin_automaton();
    void forget();

    const OutputGrammar grammar_;
    const Reservation network_memory_;
    const std::shared_ptr<const Vocabulary> vocabulary_;
    const std::size_t most_growth_;
    const GrammarLimits limits_;
    const Requester owner_;  // who never leaves

    // A turn may be long, so it holds no mutex, and a wait for one can be given up.
    std::mutex mutex_;
    std::condition_variable_any turn_ended_;
    bool in_turn_ = false;

    // For whoever has the turn, or the mutex between turns.
    Deadline deadline_;
    std::shared_ptr<TokenAutomaton> automaton_;  // null once forgotten
    std::size_t full_at_ = 0;                    // in its bytes

    std::atomic<std::size_t> learned_bytes_ = 0;
};

}  // namespace halfbyte::grammar
