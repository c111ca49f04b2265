#pragma once

#include "text/jinja/syntax.h"
#include "text/jinja/token_stream.h"

namespace halfbyte::jinja {

class ExpressionParser {
public:
    explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

    Expression expression();
    /// An expression, or several with commas, which make a tuple.
    Expression expressions();
    /// The same, but stopping at an `if`.
    Expression unconditional_expressions();
    /// What `for`, `set` and `with` assign to.
    Expression targets();
    Expression variable();
    /// Filters applied to a block's text. With `bare_start`, the first has no `|` before it.
    Expression block_filters(bool bare_start);

private:
    using Rule = Expression (ExpressionParser::*)();

    Expression comma_separated(Rule element);
    Expression target();
    Expression disjunction();
    Expression conjunction();
    Expression negation();
    Expression operations(std::size_t level);
    std::optional<Operator> accept_operator(std::size_t level);
    Expression filtered();
    Expression signed_operand();
    Expression suffixes(Expression owner);
    Expression primary();
    Expression collection(ExpressionKind kind, std::string_view closer);
    Expression member(Expression owner);
    Expression subscript(Expression owner);
    Expression filter(Expression subject);
    Expression test(Expression subject);
    Expression with_arguments(Expression call);
    Expression argument();

    TokenStream& tokens_;
};

}  // namespace halfbyte::jinja
