#include "text/grammar/output_rules.h"

#include <algorithm>

namespace halfbyte {

bool ToolRules::bind() const {
    return !tools.empty() && (choice != Choice::automatic || !parallel || listed_only ||
                              std::ranges::any_of(tools, &ToolRule::strict));
}

bool OutputRules::constrain_calls() const {
    return tools.bind() || (!tools.tools.empty() && answer.form != AnswerRules::Form::free);
}

bool OutputRules::constrain_anything() const {
    return answer.form != AnswerRules::Form::free || tools.bind() ||
           (reasoning.start != ReasoningStart::none && reasoning.budget);
}

}  // namespace halfbyte
