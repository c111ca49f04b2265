#pragma once

// A parsed template.

#include <vector>

#include "text/jinja/call.h"
#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace halfbyte::jinja {

/// The comments list each kind's operands.
enum class ExpressionKind {
    constant,
    variable,
    list,
    tuple,
    dict,          ///< Keys and values in turn.
    attribute,     ///< The owner.
    item,          ///< The owner and the key.
    slice,         ///< The owner, start, stop and step.
    call,          ///< The callee, then the arguments.
    filter,        ///< The subject, then the arguments.
    test,          ///< The subject, then the arguments.
    named,         ///< The value of the argument `name=value`.
    spread,        ///< The value of the argument `*value`.
    spread_named,  ///< The value of the argument `**value`.
    minus,
    plus,
    negation,
    conjunction,
    disjunction,
    conditional,  ///< The condition, the value if true and perhaps the value if false.
    chain,        ///< The first operand, then links, applied from the left.
    comparison,   ///< The first operand, then links, each compared with the one before.
    link,         ///< The right operand of `op`.
    block_text,   ///< Stands for the rendered body of a `filter` or `set` block.
};

struct Expression {
    ExpressionKind kind = ExpressionKind::constant;
    int line = 0;
    /// A constant's value, or the name that other kinds carry.
    Value value;
    std::vector<Expression> operands;
    Operator op = Operator::add;
    /// Null for a filter or test that is unknown.
    const Builtin* builtin = nullptr;
    int height = 1;
};

struct Statement;

struct Block {
    std::vector<Statement> statements;
    /// The variables that this scope sets before it reads them. Until then they are undefined, to
    /// the scopes within it too, even if the caller passed one of that name.
    std::vector<Value> unset;
};

struct Signature {
    std::vector<Value> parameters;
    /// Of the last parameters.
    std::vector<Expression> defaults;
    // A macro accepts each of these only if its body reads it.
    bool takes_caller = false;
    bool takes_varargs = false;
    bool takes_kwargs = false;
};

/// The comments list each kind's expressions, and after a semicolon its blocks.
enum class StatementKind {
    output,      ///< The values.
    branch,      ///< The conditions; a block for each, and perhaps one for `else`.
    loop,        ///< The iterable, perhaps a filter; the body, perhaps one for `else`.
    set,         ///< The value.
    set_block,   ///< What to make of the text; the body.
    filter,      ///< What to make of the text; the body.
    with,        ///< A value for each target; the body.
    macro,       ///< None; the body.
    call,        ///< The call; the body of `caller`.
    generation,  ///< None; the body.
    break_loop,
    continue_loop,
};

struct Statement {
    StatementKind kind = StatementKind::output;
    int line = 0;
    /// What is assigned: variables, attributes of a namespace, or tuples of these.
    std::vector<Expression> targets;
    std::vector<Expression> expressions;
    std::vector<Block> blocks;
    Signature signature;
    bool recursive = false;
};

}  // namespace halfbyte::jinja
