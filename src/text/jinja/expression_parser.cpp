#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "text/jinja/builtins.h"

namespace halfbyte::jinja {
namespace {

/// A run of `Operator`'s values that bind equally tightly.
struct Level {
    Operator first;
    Operator last;
};

/// Loosest first. Unlike Python, Jinja groups `**` from the left and lets signs bind tighter.
constexpr std::array<Level, 5> kLevels = {{
    {Operator::equal, Operator::in},
    {Operator::add, Operator::subtract},
    {Operator::concatenate, Operator::concatenate},
    {Operator::multiply, Operator::modulo},
    {Operator::power, Operator::power},
}};

void add_operand(Expression& parent, Expression operand) {
    parent.height = std::max(parent.height, operand.height + 1);
    if (parent.height > kMaxNesting) {
        fail("an expression is nested beyond the limit of {} levels", kMaxNesting);
    }
    parent.operands.push_back(std::move(operand));
}

Expression wrap(ExpressionKind kind, int line, Expression operand, Value name = {}) {
    Expression parent{kind, line, std::move(name)};
    add_operand(parent, std::move(operand));
    return parent;
}

Expression constant(int line, Value value) {
    return {ExpressionKind::constant, line, std::move(value)};
}

std::optional<Value> keyword_constant(std::string_view name) {
    if (is_among(name, {"true", "True", "false", "False"})) {
        return Value::boolean(name.ends_with("rue"));
    }
    return name == "none" || name == "None" ? std::optional(Value::none()) : std::nullopt;
}

}  // namespace

Expression ExpressionParser::expression() {
    const Descent descent = tokens_.descend();
    Expression value = disjunction();
    while (tokens_.accept("if")) {
        const int line = tokens_.line();
        Expression choice = wrap(ExpressionKind::conditional, line, disjunction());
        add_operand(choice, std::move(value));
        if (tokens_.accept("else")) {
            add_operand(choice, expression());
        }
        value = std::move(choice);
    }
    return value;
}

Expression ExpressionParser::variable() {
    if (keyword_constant(tokens_.peek().text)) {
        tokens_.reject("a variable");
    }
    return {ExpressionKind::variable, tokens_.line(), tokens_.expect_name()};
}

Expression ExpressionParser::block_filters(bool bare_start) {
    Expression text{ExpressionKind::block_text, tokens_.line()};
    while (std::exchange(bare_start, false) || tokens_.accept("|")) {
        text = filter(std::move(text));
    }
    return text;
}

Expression ExpressionParser::comma_separated(Rule element) {
    const int line = tokens_.line();
    Expression first = (this->*element)();
    if (!tokens_.at(",")) {
        return first;
    }
    Expression tuple = wrap(ExpressionKind::tuple, line, std::move(first));
    while (tokens_.accept(",") && !tokens_.at(")") && !tokens_.at(TokenKind::tag_end) &&
           !tokens_.at(TokenKind::output_end)) {
        add_operand(tuple, (this->*element)());
    }
    return tuple;
}

Expression ExpressionParser::target() {
    const Descent descent = tokens_.descend();
    if (tokens_.accept("(")) {
        Expression inner = targets();
        tokens_.expect(")");
        return inner;
    }
    Expression name = variable();
    if (!tokens_.accept(".")) {
        return name;
    }
    const int line = name.line;
    return wrap(ExpressionKind::attribute, line, std::move(name), tokens_.expect_name());
}

Expression ExpressionParser::logical(ExpressionKind kind, std::string_view word, Rule element) {
    Expression first = (this->*element)();
    if (!tokens_.at(word)) {
        return first;
    }
    Expression all = wrap(kind, tokens_.line(), std::move(first));
    while (tokens_.accept(word)) {
        add_operand(all, (this->*element)());
    }
    return all;
}

Expression ExpressionParser::negation() {
    const int line = tokens_.line();
    if (!tokens_.accept("not")) {
        return operations(0);
    }
    const Descent descent = tokens_.descend();
    return wrap(ExpressionKind::negation, line, negation());
}

Expression ExpressionParser::operations(std::size_t level) {
    if (level == kLevels.size()) {
        return filtered();
    }
    const int line = tokens_.line();
    Expression chain = wrap(level == 0 ? ExpressionKind::comparison : ExpressionKind::chain, line,
                            operations(level + 1));
    while (const auto op = accept_operator(level)) {
        const int link_line = tokens_.line();
        Expression link = wrap(ExpressionKind::link, link_line, operations(level + 1));
        link.op = *op;
        add_operand(chain, std::move(link));
    }
    return std::move(chain.operands.size() == 1 ? chain.operands.front() : chain);
}

std::optional<Operator> ExpressionParser::accept_operator(std::size_t level) {
    if (level == 0 && tokens_.at("not") && tokens_.at("in", 1)) {
        tokens_.next();
        tokens_.next();
        return Operator::not_in;
    }
    const auto [first, last] = kLevels[level];
    for (int code = static_cast<int>(first); code <= static_cast<int>(last); ++code) {
        if (const auto op = static_cast<Operator>(code); tokens_.accept(spelling(op))) {
            return op;
        }
    }
    return std::nullopt;
}

Expression ExpressionParser::filtered() {
    Expression value = signed_operand();
    while (true) {
        if (tokens_.accept("|")) {
            value = filter(std::move(value));
        } else if (tokens_.accept("is")) {
            value = test(std::move(value));
        } else if (tokens_.at("(")) {
            value = with_arguments(wrap(ExpressionKind::call, tokens_.line(), std::move(value)));
        } else {
            return value;
        }
    }
}

Expression ExpressionParser::signed_operand() {
    if (!tokens_.at("-") && !tokens_.at("+")) {
        return suffixes(primary());
    }
    const Descent descent = tokens_.descend();
    const Token& sign = tokens_.next();
    return wrap(sign.text == "-" ? ExpressionKind::minus : ExpressionKind::plus, sign.line,
                signed_operand());
}

Expression ExpressionParser::suffixes(Expression owner) {
    while (true) {
        if (tokens_.accept(".")) {
            owner = member(std::move(owner));
        } else if (tokens_.accept("[")) {
            owner = subscript(std::move(owner));
        } else if (tokens_.at("(")) {
            owner = with_arguments(wrap(ExpressionKind::call, tokens_.line(), std::move(owner)));
        } else {
            return owner;
        }
    }
}

Expression ExpressionParser::primary() {
    const int line = tokens_.line();
    if (tokens_.at(TokenKind::name)) {
        const Value name = tokens_.expect_name();
        const auto keyword = keyword_constant(name.text());
        return keyword ? constant(line, *keyword)
                       : Expression{ExpressionKind::variable, line, name};
    }
    if (tokens_.at(TokenKind::number)) {
        return constant(line, tokens_.next().number);
    }
    if (tokens_.at(TokenKind::string)) {
        std::string text;
        while (tokens_.at(TokenKind::string)) {
            text += tokens_.next().text;
        }
        return constant(line, Value::string(std::move(text)));
    }
    if (tokens_.accept("[")) {
        return collection(ExpressionKind::list, "]");
    }
    if (tokens_.accept("{")) {
        return collection(ExpressionKind::dict, "}");
    }
    if (!tokens_.accept("(")) {
        tokens_.reject("an expression");
    }
    Expression inner = tokens_.at(")") ? Expression{ExpressionKind::tuple, line} : expressions();
    tokens_.expect(")");
    return inner;
}

Expression ExpressionParser::collection(ExpressionKind kind, std::string_view closer) {
    Expression literal{kind, tokens_.line()};
    while (!tokens_.at(closer)) {
        add_operand(literal, expression());
        if (kind == ExpressionKind::dict) {
            tokens_.expect(":");
            add_operand(literal, expression());
        }
        if (!tokens_.accept(",")) {
            break;
        }
    }
    tokens_.expect(closer);
    return literal;
}

Expression ExpressionParser::member(Expression owner) {
    const int line = tokens_.line();
    if (!tokens_.peek().number.is(Kind::integer)) {
        return wrap(ExpressionKind::attribute, line, std::move(owner), tokens_.expect_name());
    }
    Expression item = wrap(ExpressionKind::item, line, std::move(owner));
    add_operand(item, constant(line, tokens_.next().number));
    return item;
}

Expression ExpressionParser::subscript(Expression owner) {
    const int line = tokens_.line();
    const auto bound = [&] {
        return tokens_.at(":") || tokens_.at("]") ? constant(line, Value::none()) : expression();
    };
    Expression access = wrap(ExpressionKind::item, line, std::move(owner));
    add_operand(access, tokens_.at(":") ? bound() : expressions());
    if (tokens_.accept(":")) {
        access.kind = ExpressionKind::slice;
        add_operand(access, bound());
        add_operand(access, tokens_.accept(":") ? bound() : constant(line, Value::none()));
    }
    tokens_.expect("]");
    return access;
}

Expression ExpressionParser::filter(Expression subject) {
    const int line = tokens_.line();
    Expression use = wrap(ExpressionKind::filter, line, std::move(subject), tokens_.expect_name());
    use.builtin = find_filter(use.value.text());
    return tokens_.at("(") ? with_arguments(std::move(use)) : std::move(use);
}

Expression ExpressionParser::test(Expression subject) {
    const int line = tokens_.line();
    const bool negated = tokens_.accept("not");
    Expression use = wrap(ExpressionKind::test, line, std::move(subject), tokens_.expect_name());
    use.builtin = find_test(use.value.text());

    // One argument may follow without parentheses: `n is divisibleby 3`.
    const bool at_operand = tokens_.at(TokenKind::name) || tokens_.at(TokenKind::string) ||
                            tokens_.at(TokenKind::number) || tokens_.at("[") || tokens_.at("{");
    if (tokens_.at("(")) {
        use = with_arguments(std::move(use));
    } else if (tokens_.at("is")) {
        fail("one test cannot follow another");
    } else if (at_operand && !tokens_.at("else") && !tokens_.at("or") && !tokens_.at("and")) {
        add_operand(use, suffixes(primary()));
    }
    return negated ? wrap(ExpressionKind::negation, line, std::move(use)) : std::move(use);
}

Expression ExpressionParser::with_arguments(Expression call) {
    tokens_.expect("(");
    bool positional_ended = false;
    while (!tokens_.at(")")) {
        Expression next = argument();
        const bool positional =
            next.kind < ExpressionKind::named || next.kind > ExpressionKind::spread_named;
        if (positional && positional_ended) {
            fail("a positional argument cannot follow a named or spread one");
        }
        positional_ended = !positional;
        add_operand(call, std::move(next));
        if (!tokens_.accept(",")) {
            break;
        }
    }
    tokens_.expect(")");
    return call;
}

Expression ExpressionParser::argument() {
    const int line = tokens_.line();
    if (tokens_.accept("*")) {
        return wrap(ExpressionKind::spread, line, expression());
    }
    if (tokens_.accept("**")) {
        return wrap(ExpressionKind::spread_named, line, expression());
    }
    if (!tokens_.at("=", 1)) {
        return expression();
    }
    const Value name = tokens_.expect_name();
    tokens_.next();
    return wrap(ExpressionKind::named, line, expression(), name);
}

}  // namespace halfbyte::jinja
