#pragma once

#include <map>
#include <vector>

#include "text/grammar/network.h"
#include "text/grammar/output_rules.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte::grammar {

/// A whole output, from its first token on. Rule 0 is the outermost.
struct OutputGrammar {
    Network network;
    std::map<TokenId, Symbol> symbols;  // of its markers and end tokens
    std::vector<TokenId> reasoning_close;
};

/// It does not depend on the thinking budget.
OutputGrammar build_grammar(const OutputRules& rules, const Tokenizer& tokenizer,
                            const GrammarLimits& limits, CompileMeter& meter);

}  // namespace halfbyte::grammar
