#include "text/grammar/output_grammar.h"

#include <algorithm>
#include <deque>
#include <span>
#include <utility>

#include "text/grammar/regex.h"
#include "text/grammar/value_rules.h"
#include "text/output/channels.h"
#include "text/output/markup.h"

namespace halfbyte::grammar {
namespace {

using Choice = ToolRules::Choice;
using Start = ReasoningStart;

constexpr int kMostNewlines = 2;
constexpr int kMostDigitsOfCallNumber = 6;

bool has_form(const OutputRules& rules) {
    return rules.answer.form != AnswerRules::Form::free;
}

bool demands_call(const ToolRules& rules) {
    return !rules.tools.empty() &&
           (rules.choice == Choice::required || rules.choice == Choice::named);
}

std::vector<std::string_view> markers_of(const OutputRules& rules) {
    const ThinkingTags& tags = rules.reasoning.tags;
    if (tags.in_channels) {
        return channels::kTokens;
    }
    std::vector<std::string_view> markers = {tags.open, tags.close};
    if (const CallSyntax* syntax = rules.tools.syntax) {
        markers.insert(markers.end(), syntax->tokens);
    }
    return markers;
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
          markers_(tokenizer, markers_of(rules)),
          values_(network_, markers_, rules.tools.syntax, meter) {}

    OutputGrammar build() && {
        end_output(network_.end(root_));
        if (rules_.reasoning.tags.in_channels) {
            add_messages();
        } else {
            add_reasoning(add_answer());
        }
        network_.finish();
        for (const auto& [rule, name] : needed_) {
            if (!network_.rule(rule).possible) {
                fail("nothing can satisfy {}", name);
            }
        }

        OutputGrammar grammar{std::move(network_), markers_.symbols(),
                              tokenizer_.encode(rules_.reasoning.tags.close, false)};
        for (const TokenId token : rules_.end_tokens) {
            grammar.symbols[token] = kEndToken;
        }
        return grammar;
    }

private:
    /// The nodes after the marker that opens calls, and after the one before a name.
    struct Opened {
        int calls;
        int name;
    };

    bool is_free() const { return !has_form(rules_) && !demands_call(rules_.tools); }

    const CallSyntax& syntax() const { return *rules_.tools.syntax; }
    std::string_view opener() const { return *syntax().openers.begin(); }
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

    /// Watches for any marker that the parser takes for the start of a call.
    Opened watch_for_calls(int text) {
        const Opened opened = {markers_.watch(network_, text, opener()), add_node()};
        for (const std::string_view other : std::span(syntax().openers).subspan(1)) {
            network_.skip(markers_.watch(network_, text, other),
                          other == syntax().before_name ? opened.name : opened.calls);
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
        const int closed = markers_.watch(network_, text, reasoning.tags.close);
        network_.skip(after_newlines(network_, closed, kMostNewlines), answer);
        if (rules_.constrain_calls()) {
            // It leads nowhere: no call evades the rules.
            watch_for_calls(text);
        }

        if (reasoning.start == Start::inside) {
            network_.skip(start, text);
        } else if (is_free()) {
            const int blank = network_.skip(start);
            network_.read(blank, '\t', '\r', network_.read(blank, ' ', ' ', blank));
            network_.skip(markers_.watch(network_, blank, reasoning.tags.open), text);
        } else {
            const int blank = after_newlines(network_, start, kMostNewlines);
            const int opened = markers_.write(network_, blank, reasoning.tags.open);
            network_.node(opened).decisive = true;
            network_.skip(opened, text);
        }
    }

    /// Returns the node where the answer or the calls begin.
    int add_answer() {
        const ToolRules& tools = rules_.tools;
        const bool calls = rules_.constrain_calls() && tools.choice != Choice::none;

        if (is_free()) {
            const int text = add_free_text(true);
            if (rules_.constrain_calls()) {
                const Opened opened = watch_for_calls(text);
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
            const int before =
                tools.choice == Choice::none ? answer : add_fixed(answer, syntax().before_opener);
            const int opened = markers_.write(network_, before, opener());
            if (calls) {
                const int closed = add_calls({opened, add_node()});
                end_output(closed);
                if (repeats() && !syntax().between_calls) {
                    markers_.write(network_, after_newlines(network_, closed, 1), opener(), opened);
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

    /// Text of the call syntax, in which each newline is optional.
    int add_fixed(int from, std::string_view text) {
        const std::size_t line = std::min(text.find('\n'), text.size());
        from = line == 0 ? from : markers_.write(network_, from, text.substr(0, line));
        return line == text.size()
                   ? from
                   : add_fixed(after_newlines(network_, from, 1), text.substr(line + 1));
    }

    /// All that one marker opens.
    int add_calls(Opened opened) {
        const int first = add_fixed(opened.calls, syntax().before_calls);
        network_.skip(add_fixed(first, syntax().before_name), opened.name);
        const int called = add_call(opened.name);
        if (repeats() && syntax().between_calls) {
            network_.skip(add_fixed(called, *syntax().between_calls), first);
        }
        return add_fixed(add_fixed(called, syntax().after_calls), syntax().closer);
    }

    /// Those that the model may call.
    std::vector<const ToolRule*> callable_tools() const {
        const ToolRules& tools = rules_.tools;
        std::vector<const ToolRule*> callable;
        for (const ToolRule& tool : tools.tools) {
            if (tools.choice != Choice::named || tool.name == tools.name) {
                callable.push_back(&tool);
            }
        }
        if (callable.empty()) {
            fail("tool_choice names '{}', which is not among the tools", tools.name);
        }
        return callable;
    }

    /// A tool's name and its arguments.
    int add_call(int start) {
        const auto form = syntax().argument_tags != nullptr ? ValueRules::Form::tagged_object
                                                            : ValueRules::Form::json_object;
        const int before_name = add_fixed(start, syntax().name_prefix);
        const int after_arguments = add_node();
        for (const ToolRule* tool : callable_tools()) {
            const int arguments = add_value(parameters_of(*tool), form, ValueRules::Use::call);
            int name = network_.text(before_name,
                                     syntax().quotes_name ? json_quoted(tool->name) : tool->name);
            name = syntax().numbers_name ? add_call_number(name) : name;
            network_.call(add_fixed(name, syntax().after_name), arguments, after_arguments);
        }
        return add_fixed(after_arguments, syntax().after_arguments);
    }

    int add_call_number(int from) {
        const int end = add_node();
        from = network_.text(from, ":");
        for (int digit = 0; digit < kMostDigitsOfCallNumber; ++digit) {
            from = network_.read(from, '0', '9');
            network_.skip(from, end);
        }
        return end;
    }

    // The output as the messages of channels.h: at most one of reasoning, any preambles if the
    // answer is free, and then the answer or one call.

    void add_messages() {
        const int start = network_.start(root_);
        const int header = add_node();
        const int before_text = add_header_end();
        if (rules_.reasoning.start != Start::none) {
            const int thought = add_message_text(header);
            network_.node(thought).reasoning = true;
            markers_.write(network_, start, rules_.reasoning.tags.open, thought);
        }

        const auto begin = [&](std::string_view channel, int text) {
            network_.call(markers_.write(network_, header, channel), before_text, text);
        };
        int answer = add_node();
        if (is_free()) {
            answer = add_message_text(header);
            begin(channels::kCommentary, answer);
        } else if (!demands_call(rules_.tools)) {
            end_output(network_.call(answer, add_form()));
        }
        begin(channels::kFinal, answer);
        network_.skip(start, rules_.reasoning.answer_has_begun ? answer : header);

        if (!rules_.tools.tools.empty() && rules_.tools.choice != Choice::none) {
            add_call_message(header, before_text);
        }
    }

    /// A rule for the end of a header, which may announce JSON.
    int add_header_end() {
        const int rule = network_.add_rule();
        const int start = network_.start(rule);
        const int space = network_.text(start, " ");
        const int type = network_.skip(space);
        markers_.write(network_, space, channels::kConstrain, type);
        markers_.write(network_, start, channels::kConstrain, type);
        const int last = network_.skip(start, network_.text(type, "json"));
        markers_.write(network_, last, channels::kMessage, network_.end(rule));
        return rule;
    }

    /// Free text, whose end leads to `next_header`. Any other marker leads nowhere. One that is
    /// spelled in other tokens is text.
    int add_message_text(int next_header) {
        const int text = add_free_text(is_free());
        for (const std::string_view marker : channels::kTokens) {
            const int seen = markers_.write(network_, text, marker);
            network_.node(seen).decisive = true;
            if (marker == channels::kEnd) {
                markers_.write(network_, seen, channels::kNextHeader, next_header);
            }
        }
        return text;
    }

    /// The recipient may come before or after the channel.
    void add_call_message(int header, int before_text) {
        const std::string to = fmt::format(" to={}", channels::kFunctions);
        const int early = network_.text(header, to);
        const int late = network_.text(markers_.write(network_, header, channels::kCommentary), to);
        const int free_text = add_free_text(true);

        for (const ToolRule* tool : callable_tools()) {
            const int named = network_.text(late, tool->name);
            markers_.write(network_, network_.text(early, tool->name), channels::kCommentary,
                           named);
            const int text = network_.call(named, before_text);
            if (rules_.constrain_calls()) {
                end_output(network_.call(
                    text, add_value(parameters_of(*tool), ValueRules::Form::json_object,
                                    ValueRules::Use::call)));
            } else {
                network_.skip(text, free_text);
            }
        }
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

OutputGrammar build_grammar(const OutputRules& rules, const Tokenizer& tokenizer,
                            const GrammarLimits& limits, CompileMeter& meter) {
    if (rules.end_tokens.empty() && (has_form(rules) || rules.constrain_calls())) {
        fail("the model has no end token, so a constrained output could not end");
    }
    return OutputBuilder(rules, tokenizer, limits, meter).build();
}

}  // namespace halfbyte::grammar
