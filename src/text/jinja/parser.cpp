#include "text/jinja/stages.h"

#include "base/strings.h"
#include "text/jinja/expression_parser.h"

namespace halfbyte::jinja {
namespace {

using Words = std::initializer_list<std::string_view>;

class Parser {
public:
    explicit Parser(TokenStream& tokens) : tokens_(tokens), parse_(tokens) {}

    /// Reads up to the name of a tag among `closers`, or with none to the end.
    Block block(Words closers) {
        const Descent descent = tokens_.descend();
        Block block;
        while (!tokens_.at(TokenKind::end)) {
            const Token& opener = tokens_.next();
            if (opener.kind == TokenKind::tag_begin && tokens_.at(TokenKind::name) &&
                is_among(tokens_.peek().text, closers)) {
                return block;
            }
            Statement& statement = block.statements.emplace_back();
            statement.line = opener.line;
            if (opener.kind == TokenKind::text) {
                statement.expressions.push_back(
                    {ExpressionKind::constant, opener.line, Value::string(opener.text)});
            } else if (opener.kind == TokenKind::output_begin) {
                statement.expressions.push_back(parse_.expressions());
                tokens_.expect(TokenKind::output_end, "'}}'");
            } else {
                tag(statement, closers);
                tokens_.expect(TokenKind::tag_end, "'%}'");
            }
        }
        if (closers.size() > 0) {
            tokens_.reject(fmt::format("'{}'", *closers.begin()));
        }
        return block;
    }

private:
    void tag(Statement& statement, Words closers) {
        struct Rule {
            std::string_view name;
            StatementKind kind;
            void (Parser::*read)(Statement&);
        };
        static constexpr Rule kRules[] = {
            {"break", StatementKind::break_loop, nullptr},
            {"call", StatementKind::call, &Parser::call},
            {"continue", StatementKind::continue_loop, nullptr},
            {"filter", StatementKind::filter, &Parser::filter},
            {"for", StatementKind::loop, &Parser::loop},
            {"generation", StatementKind::generation, &Parser::generation},
            {"if", StatementKind::branch, &Parser::branch},
            {"macro", StatementKind::macro, &Parser::macro},
            {"print", StatementKind::output, &Parser::print},
            {"set", StatementKind::set, &Parser::set},
            {"with", StatementKind::with, &Parser::with},
        };
        for (const Rule& rule : kRules) {
            if (tokens_.accept(rule.name)) {
                statement.kind = rule.kind;
                if (rule.read != nullptr) {
                    (this->*rule.read)(statement);
                }
                return;
            }
        }
        reject_tag(closers);
    }

    [[noreturn]] void reject_tag(Words closers) const {
        const std::string& name = tokens_.peek().text;
        if (is_among(name, {"autoescape", "block", "extends", "from", "import", "include"})) {
            fail("the tag '{}' is not supported", name);
        }
        if (closers.size() > 0 && name.starts_with("end")) {
            tokens_.reject(fmt::format("'{}'", *closers.begin()));
        }
        fail("unexpected tag '{}'", name);
    }

    /// Ends the current tag, reads a block, and returns the name of the tag that closed it.
    std::string_view body(Statement& statement, Words closers) {
        tokens_.accept(":");
        tokens_.expect(TokenKind::tag_end, "'%}'");
        statement.blocks.push_back(block(closers));
        return tokens_.next().text;
    }

    void branch(Statement& statement) {
        std::string_view closer = "elif";
        while (closer == "elif") {
            statement.expressions.push_back(parse_.unconditional_expressions());
            closer = body(statement, {"endif", "elif", "else"});
        }
        if (closer == "else") {
            body(statement, {"endif"});
        }
    }

    void loop(Statement& statement) {
        statement.targets.push_back(parse_.targets());
        tokens_.expect("in");
        statement.expressions.push_back(parse_.unconditional_expressions());
        if (tokens_.accept("if")) {
            statement.expressions.push_back(parse_.expression());
        }
        statement.recursive = tokens_.accept("recursive");
        if (body(statement, {"endfor", "else"}) == "else") {
            body(statement, {"endfor"});
        }
    }

    void set(Statement& statement) {
        statement.targets.push_back(parse_.targets());
        if (tokens_.accept("=")) {
            statement.expressions.push_back(parse_.expressions());
            return;
        }
        statement.kind = StatementKind::set_block;
        statement.expressions.push_back(parse_.block_filters(false));
        body(statement, {"endset"});
    }

    void filter(Statement& statement) {
        statement.expressions.push_back(parse_.block_filters(true));
        body(statement, {"endfilter"});
    }

    void with(Statement& statement) {
        while (!tokens_.at(TokenKind::tag_end)) {
            if (!statement.targets.empty()) {
                tokens_.expect(",");
            }
            statement.targets.push_back(parse_.targets());
            tokens_.expect("=");
            statement.expressions.push_back(parse_.expression());
        }
        body(statement, {"endwith"});
    }

    void macro(Statement& statement) {
        statement.targets.push_back(parse_.variable());
        statement.signature = signature();
        body(statement, {"endmacro"});
    }

    void call(Statement& statement) {
        if (tokens_.at("(")) {
            statement.signature = signature();
        }
        statement.expressions.push_back(parse_.expression());
        if (statement.expressions.front().kind != ExpressionKind::call) {
            fail("the tag 'call' needs a call");
        }
        body(statement, {"endcall"});
    }

    void generation(Statement& statement) { body(statement, {"endgeneration"}); }

    void print(Statement& statement) {
        while (!tokens_.at(TokenKind::tag_end)) {
            if (!statement.expressions.empty()) {
                tokens_.expect(",");
            }
            statement.expressions.push_back(parse_.expression());
        }
    }

    Signature signature() {
        Signature signature;
        tokens_.expect("(");
        while (!tokens_.accept(")")) {
            if (!signature.parameters.empty()) {
                tokens_.expect(",");
            }
            signature.parameters.push_back(parse_.variable().value);
            if (tokens_.accept("=")) {
                signature.defaults.push_back(parse_.expression());
            } else if (!signature.defaults.empty()) {
                fail("a parameter without a default cannot follow one that has one");
            }
        }
        return signature;
    }

    TokenStream& tokens_;
    ExpressionParser parse_;
};

}  // namespace

Block parse(std::string_view source, int& line) {
    TokenStream tokens(tokenize(source, line), line);
    return Parser(tokens).block({});
}

}  // namespace halfbyte::jinja
