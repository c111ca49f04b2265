#include "text/grammar/output_grammar.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "text/grammar/lark.h"
#include "text/grammar/outline.h"
#include "text/grammar/regex.h"
#include "text/grammar/value_rules.h"
#include "text/output/markup.h"

namespace halfbyte::grammar {
namespace {

using Choice = ToolRules::Choice;
using Start = ReasoningRules::Start;

constexpr int kMostNewlines = 2;

bool has_form(const OutputRules& rules) {
    return rules.answer.form != AnswerRules::Form::free;
}

bool demands_call(const ToolRules& rules) {
    return !rules.tools.empty() &&
           (rules.choice == Choice::required || rules.choice == Choice::named);
}

bool constrains_calls(const OutputRules& rules) {
    const ToolRules& tools = rules.tools;
    return !tools.tools.empty() &&
           (tools.choice != Choice::automatic || !tools.parallel || tools.listed_only ||
            has_form(rules) || std::ranges::any_of(tools.tools, &ToolRule::strict));
}

class OutputBuilder {
public:
    OutputBuilder(const OutputRules& rules, const Tokenizer& tokenizer, const GrammarLimits& limits,
                  CompileMeter& meter)
        : rules_(rules),
          tokenizer_(tokenizer),
          limits_(limits),
          meter_(meter),
          network_(meter),
          root_(network_.add_rule()),
          markers_(tokenizer),
          values_(network_, markers_, meter) {}

    OutputGrammar build() && {
        end_output(network_.end(root_));
        add_reasoning(add_answer());
        network_.finish();
        for (const auto& [rule, name] : needed_) {
            if (!network_.rule(rule).possible) {
                fail("nothing can satisfy {}", name);
            }
        }

        OutputGrammar grammar{std::move(network_), markers_.symbols(),
                              tokenizer_.encode(rules_.reasoning.close, false)};
        for (const TokenId token : rules_.end_tokens) {
            grammar.symbols[token] = kEndToken;
        }
        return grammar;
    }

private:
    bool is_free() const { return !has_form(rules_) && !demands_call(rules_.tools); }

    bool is_list() const { return rules_.tools.syntax == CallSyntax::list; }
    bool repeats() const { return rules_.tools.parallel && rules_.tools.choice != Choice::named; }

    int add_node() { return network_.add_node(network_.start(root_)); }

    void end_output(int from) { network_.read(from, kEndToken, kEndToken, network_.end(root_)); }

    /// A node that reads anything. It goes on after an end token, as a request may ask it to.
    int add_free_text(bool may_end) {
        const int text = add_node();
        network_.node(text).takes_plain_text = true;
        network_.read(text, 0, may_end ? kEndToken : kEndToken - 1, text);
        if (may_end) {
            end_output(text);
        }
        return text;
    }

    /// Returns the node after any marker that the parser takes for the start of a call.
    int watch_for_calls(int text) {
        const int opened = markers_.watch(network_, text, kCallOpen);
        if (is_list()) {
            network_.skip(markers_.watch(network_, text, kCallListOpen), opened);
        }
        return opened;
    }

    void add_reasoning(int answer) {
        const ReasoningRules& reasoning = rules_.reasoning;
        const int start = network_.start(root_);
        if (reasoning.start != Start::inside) {
            network_.skip(start, answer);
        }
        if (reasoning.start == Start::none) {
            return;
        }

        const int text = add_free_text(is_free());
        network_.node(text).reasoning = true;
        const int closed = markers_.watch(network_, text, reasoning.close);
        network_.skip(after_newlines(network_, closed, kMostNewlines), answer);
        if (constrains_calls(rules_)) {
            // It leads nowhere: no call evades the rules.
            watch_for_calls(text);
        }

        if (reasoning.start == Start::inside) {
            network_.skip(start, text);
        } else if (is_free()) {
            const int blank = network_.skip(start);
            network_.read(blank, '\t', '\r', network_.read(blank, ' ', ' ', blank));
            network_.skip(markers_.watch(network_, blank, reasoning.open), text);
        } else {
            const int blank = after_newlines(network_, start, kMostNewlines);
            const int opened = markers_.write(network_, blank, reasoning.open);
            network_.node(opened).decisive = true;
            network_.skip(opened, text);
        }
    }

    /// Returns the node where the answer or the calls begin.
    int add_answer() {
        const ToolRules& tools = rules_.tools;
        const bool calls = constrains_calls(rules_) && tools.choice != Choice::none;

        if (is_free()) {
            const int text = add_free_text(true);
            if (constrains_calls(rules_)) {
                const int opened = watch_for_calls(text);
                if (calls && repeats()) {
                    network_.skip(add_calls(opened), text);
                } else if (calls) {
                    end_output(add_calls(opened));
                }
            }
            return text;
        }

        const int answer = add_node();
        if (!demands_call(tools)) {
            end_output(network_.call(answer, add_form()));
        }
        if (!tools.tools.empty()) {
            // Even if it leads nowhere, this keeps the marker's token out of the answer.
            const int opened =
                markers_.write(network_, answer, is_list() ? kCallListOpen : kCallOpen);
            if (calls) {
                const int closed = add_calls(opened);
                end_output(closed);
                if (repeats() && !is_list()) {
                    markers_.write(network_, after_newlines(network_, closed, 1), kCallOpen,
                                   opened);
                }
            }
        }
        return answer;
    }

    int add_form() {
        const AnswerRules& answer = rules_.answer;
        if (answer.form == AnswerRules::Form::regex) {
            const Language language = language_of(answer.source, "the regex", matched_by);
            const int rule = add_spelled(network_, language, Spelling::raw, {}, meter_);
            needed_.emplace_back(rule, "the regex");
            return rule;
        }
        const bool any = answer.form == AnswerRules::Form::json_object;
        return add_value(documents_.emplace_back(any ? "{}" : std::string_view(answer.source),
                                                 "the schema", true, limits_, patterns_, meter_),
                         any ? ValueRules::Form::json_object : ValueRules::Form::json,
                         ValueRules::Use::answer);
    }

    Language language_of(std::string_view source, std::string_view name,
                         Language (*read)(std::string_view, CompileMeter&)) const {
        check_size(source, name, limits_);
        try {
            Language language = read(source, meter_);
            meter_.keep(language.bytes());
            return language;
        } catch (const Error& error) {
            if (is_from_meter(error)) {
                throw;
            }
            fail("{} cannot be enforced: {}", name, error.what());
        }
    }

    const SchemaDocument& parameters_of(const ToolRule& tool) {
        if (!tool.input) {
            return documents_.emplace_back(tool.parameters.empty()
                                               ? R"({"properties":{}})"
                                               : std::string_view(tool.parameters),
                                           fmt::format("the parameters of '{}'", tool.name),
                                           tool.strict, limits_, patterns_, meter_);
        }
        const std::string name = fmt::format("the grammar of '{}'", tool.name);
        const bool lark = tool.input->syntax == InputGrammar::Syntax::lark;
        return documents_.emplace_back(
            "input", language_of(tool.input->definition, name, lark ? lark_language : matched_by),
            name);
    }

    int add_value(const SchemaDocument& document, ValueRules::Form form, ValueRules::Use use) {
        const int rule = values_.add(document, form, use);
        meter_.keep(kAroundEntry + 3 * document.name().size());
        needed_.emplace_back(rule, document.name());
        return rule;
    }

    /// All that one marker opens.
    int add_calls(int opened) {
        if (rules_.tools.syntax == CallSyntax::glm) {
            return markers_.write(network_, add_call(opened), kCallClose);
        }
        const int start = after_newlines(network_, opened, 1);
        if (!is_list()) {
            const int called = add_call(start);
            return markers_.write(network_, after_newlines(network_, called, 1), kCallClose);
        }
        const int item = network_.text(start, "[");
        const int called = add_call(item);
        if (repeats()) {
            network_.text(called, ", ", item);
        }
        return network_.text(called, "]");
    }

    /// A tool's name and its arguments.
    int add_call(int start) {
        const ToolRules& tools = rules_.tools;
        const bool named = tools.choice == Choice::named;
        if (named && std::ranges::count(tools.tools, tools.name, &ToolRule::name) == 0) {
            fail("tool_choice names '{}', which is not among the tools", tools.name);
        }

        const bool tagged = tools.syntax == CallSyntax::glm;
        const int before_name = tagged ? start : network_.text(start, R"({"name": )");
        const int after_arguments = add_node();
        for (const ToolRule& tool : tools.tools) {
            if (named && tool.name != tools.name) {
                continue;
            }
            const int arguments =
                add_value(parameters_of(tool),
                          tagged ? ValueRules::Form::tagged_object : ValueRules::Form::json_object,
                          ValueRules::Use::call);
            const int after_name =
                tagged ? after_newlines(network_, network_.text(before_name, tool.name), 1)
                       : network_.text(before_name, json_quoted(tool.name) + R"(, "arguments": )");
            network_.call(after_name, arguments, after_arguments);
        }
        return tagged ? after_arguments : network_.text(after_arguments, "}");
    }

    const OutputRules& rules_;
    const Tokenizer& tokenizer_;
    const GrammarLimits& limits_;
    CompileMeter& meter_;

    Network network_;
    int root_;
    Markers markers_;
    Patterns patterns_;
    std::deque<SchemaDocument> documents_;
    ValueRules values_;
    std::vector<std::pair<int, std::string>> needed_;  // rules that must allow something
};

}  // namespace

bool constrains_anything(const OutputRules& rules) {
    return has_form(rules) || constrains_calls(rules) ||
           (rules.reasoning.start != Start::none && rules.reasoning.budget);
}

OutputGrammar build_grammar(const OutputRules& rules, const Tokenizer& tokenizer,
                            const GrammarLimits& limits, CompileMeter& meter) {
    if (rules.end_tokens.empty() && (has_form(rules) || constrains_calls(rules))) {
        fail("the model has no end token, so a constrained output could not end");
    }
    return OutputBuilder(rules, tokenizer, limits, meter).build();
}

}  // namespace halfbyte::grammar
