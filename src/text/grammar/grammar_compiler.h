#pragma once

#include <chrono>
#include <cstddef>
#include <memory>

#include "base/requester.h"
#include "text/grammar/output_rules.h"

namespace halfbyte {

class Constraint;
class Tokenizer;

/// Turns rules into token masks for one model. Thread-safe. Making one costs nothing: the
/// vocabulary is indexed when it is first needed.
class GrammarCompiler {
public:
    /// `vocab_size` is the model's count of logits, which may exceed the tokenizer's.
    GrammarCompiler(const Tokenizer& tokenizer, int vocab_size, const GrammarLimits& limits = {});
    ~GrammarCompiler();

    GrammarCompiler(const GrammarCompiler&) = delete;
    GrammarCompiler& operator=(const GrammarCompiler&) = delete;

    /// Null if the rules constrain nothing. Many requests may share the result. It works on the
    /// caller's thread, for up to `compile_time`, and holds up only the same tenant's calls for the
    /// same rules. Its memory and its matchers' come from the requester's budget, and their work
    /// ends when the requester leaves.
    ///
    /// Throws Error, fit for a 400, such as:
    /// "the keyword 'contains' at #/properties/tags of the schema cannot be enforced".
    std::shared_ptr<const Constraint> compile(const OutputRules& rules,
                                              const Requester& requester = {}) const;

    /// Works for about `patience` at most. True if `compile` will now return or throw as quickly.
    bool prepare(const OutputRules& rules, std::chrono::milliseconds patience,
                 const Requester& requester = {}) const;

    /// Frees about so many bytes of cached grammars that no request uses, for
    /// `MemoryBudget::on_shortage`. It may be called from within any other call.
    void give_back(std::size_t bytes) const;

private:
    struct Parts;
    std::unique_ptr<Parts> parts_;
};

}  // namespace halfbyte
