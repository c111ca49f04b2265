#include "text/jinja/evaluator.h"

#include "text/jinja/builtins.h"
#include "text/jinja/iteration.h"
#include "text/jinja/operators.h"

namespace halfbyte::jinja {
namespace {

/// What a node of an expression costs: a small part of a step.
constexpr std::size_t kNodeBytes = 4;

std::span<const Expression> after_first(const Expression& expression) {
    return std::span(expression.operands).subspan(1);
}

void add_named(Dict& named, const Value& name, const Value& value) {
    const std::string_view text = name.text();
    if (named.find(name) != nullptr) {
        fail("the argument '{}' is given twice", text);
    }
    named.set(name, value);
}

}  // namespace

Value Evaluator::evaluate(const Expression& expression, const Frame& frame) {
    const Descent descent = runtime_.budget.descend();
    runtime_.budget.touch(kNodeBytes);
    switch (expression.kind) {
        case ExpressionKind::constant:
            return expression.value;
        case ExpressionKind::variable:
            return variable(expression, frame);
        case ExpressionKind::list:
        case ExpressionKind::tuple:
        case ExpressionKind::dict:
            return collection(expression, frame);
        case ExpressionKind::attribute:
        case ExpressionKind::item:
            return access(expression, frame);
        case ExpressionKind::slice:
            return slice(expression, frame);
        case ExpressionKind::call:
            return call(expression, frame);
        case ExpressionKind::filter:
        case ExpressionKind::test:
            return apply_builtin(expression, evaluate(expression.operands[0], frame), frame);
        case ExpressionKind::minus:
        case ExpressionKind::plus:
        case ExpressionKind::negation:
            return unary(expression, frame);
        case ExpressionKind::conjunction:
        case ExpressionKind::disjunction:
            return short_circuit(expression, frame);
        case ExpressionKind::conditional:
            return conditional(expression, frame);
        case ExpressionKind::chain:
        case ExpressionKind::comparison:
            return chain(expression, frame);
        default:  // A link or an argument, whose parent knows what to do with the value.
            return evaluate(expression.operands.at(0), frame);
    }
}

Value Evaluator::filter_text(const Expression& filters, const Value& text, const Frame& frame) {
    if (filters.kind == ExpressionKind::block_text) {
        return text;
    }
    const Descent descent = runtime_.budget.descend();
    return apply_builtin(filters, filter_text(filters.operands[0], text, frame), frame);
}

Value Evaluator::call(const Expression& expression, const Frame& frame, const Value& caller) {
    const Value callee = evaluate(expression.operands[0], frame);
    Arguments given = arguments(expression, frame);
    if (caller.is_defined()) {
        given.named.push_back({Value::string("caller"), caller});
    }
    line_ = expression.line;
    return invoke(callee, std::move(given), runtime_);
}

Value Evaluator::variable(const Expression& expression, const Frame& frame) const {
    if (const Value* value = frame.find(expression.value)) {
        return *value;
    }
    if (const Builtin* global = find_global(expression.value.text())) {
        return make_function([global](Arguments given, Runtime& runtime) {
            return (*global)({}, std::move(given), runtime);
        });
    }
    if (expression.value.text() == "self") {
        line_ = expression.line;
        fail("'self' is not supported");
    }
    return Value::missing(expression.value);
}

Value Evaluator::collection(const Expression& expression, const Frame& frame) {
    runtime_.budget.touch(expression.operands.size() * kItemBytes);
    std::vector<Value> items;
    items.reserve(expression.operands.size());
    for (const Expression& operand : expression.operands) {
        items.push_back(evaluate(operand, frame));
    }
    line_ = expression.line;
    if (expression.kind != ExpressionKind::dict) {
        return Value::list(std::move(items),
                           expression.kind == ExpressionKind::list ? Kind::list : Kind::tuple);
    }
    Dict entries;
    for (std::size_t index = 0; index < items.size(); index += 2) {
        entries.set(items[index], std::move(items[index + 1]));
    }
    return Value::dict(std::move(entries));
}

Value Evaluator::access(const Expression& expression, const Frame& frame) {
    const Value owner = evaluate(expression.operands[0], frame);
    if (expression.kind == ExpressionKind::attribute) {
        line_ = expression.line;
        return get_attribute(owner, expression.value, runtime_.budget);
    }
    const Value key = evaluate(expression.operands[1], frame);
    line_ = expression.line;
    return get_item(owner, key, runtime_.budget);
}

Value Evaluator::slice(const Expression& expression, const Frame& frame) {
    const Value owner = evaluate(expression.operands[0], frame);
    const Value start = evaluate(expression.operands[1], frame);
    const Value stop = evaluate(expression.operands[2], frame);
    const Value step = evaluate(expression.operands[3], frame);
    line_ = expression.line;
    return get_slice(owner, start, stop, step, runtime_.budget);
}

Value Evaluator::unary(const Expression& expression, const Frame& frame) {
    const Value operand = evaluate(expression.operands[0], frame);
    line_ = expression.line;
    if (expression.kind == ExpressionKind::negation) {
        return Value::boolean(!operand.is_true());
    }
    return expression.kind == ExpressionKind::minus ? negate(operand) : negate(negate(operand));
}

Value Evaluator::short_circuit(const Expression& expression, const Frame& frame) {
    Value value;
    for (const Expression& operand : expression.operands) {
        value = evaluate(operand, frame);
        if (value.is_true() == (expression.kind == ExpressionKind::disjunction)) {
            break;
        }
    }
    return value;
}

Value Evaluator::conditional(const Expression& expression, const Frame& frame) {
    const std::size_t chosen = evaluate(expression.operands[0], frame).is_true() ? 1 : 2;
    return chosen < expression.operands.size() ? evaluate(expression.operands[chosen], frame)
                                               : Value();
}

Value Evaluator::chain(const Expression& expression, const Frame& frame) {
    const bool compares = expression.kind == ExpressionKind::comparison;
    Value left = evaluate(expression.operands[0], frame);
    for (const Expression& link : after_first(expression)) {
        Value right = evaluate(link.operands[0], frame);
        line_ = link.line;
        Value result = operate(link.op, left, right, runtime_.budget);
        if (compares && !result.is_true()) {
            return result;
        }
        left = std::move(compares ? right : result);
    }
    return compares ? Value::boolean(true) : left;
}

Value Evaluator::apply_builtin(const Expression& expression, const Value& subject,
                               const Frame& frame) {
    Arguments given = arguments(expression, frame);
    line_ = expression.line;
    const Builtin* builtin = expression.builtin;
    if (builtin == nullptr || builtin->run == nullptr) {
        const auto named = expression.kind == ExpressionKind::filter ? filter_named : test_named;
        builtin = &named(expression.value.text());
    }
    return (*builtin)(subject, std::move(given), runtime_);
}

Arguments Evaluator::arguments(const Expression& expression, const Frame& frame) {
    std::vector<Value> positional;
    Dict named;
    for (const Expression& argument : after_first(expression)) {
        Value value = evaluate(argument, frame);
        line_ = argument.line;
        if (argument.kind == ExpressionKind::named) {
            add_named(named, argument.value, value);
        } else if (argument.kind == ExpressionKind::spread_named) {
            for (const auto& [name, item] : value.entries()) {
                runtime_.budget.step();
                add_named(named, name, item);
            }
        } else if (argument.kind == ExpressionKind::spread) {
            const std::vector<Value> items = collect(value, runtime_.budget);
            positional.insert(positional.end(), items.begin(), items.end());
        } else {
            positional.push_back(std::move(value));
        }
    }
    return {std::move(positional), {named.begin(), named.end()}};
}

}  // namespace halfbyte::jinja
