#pragma once

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace halfbyte::jinja {

class ExpressionParser {
public:
    explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

    Expression expression();
    /// An expression, or several with commas, which make a tuple.
    Expression expressions() { return comma_separated(&Self::expression); }
    /// The same, but stopping at an `if`.
    Expression unconditional_expressions() { return comma_separated(&Self::disjunction); }
    /// What `for`, `set` and `with` assign to.
    Expression targets() { return comma_separated(&Self::target); }
    Expression variable();
    /// Filters applied to a block's text. With `bare_start`, the first has no `|` before it.
    Expression block_filters(bool bare_start);

private:
    using Self = ExpressionParser;
    using Rule = Expression (Self::*)();

    Expression comma_separated(Rule element);
    Expression target();
    Expression logical(ExpressionKind kind, std::string_view word, Rule element);
    Expression disjunction() {
        return logical(ExpressionKind::disjunction, "or", &Self::conjunction);
    }
    Expression conjunction() {
        return logical(ExpressionKind::conjunction, "and", &Self::negation);
    }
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
