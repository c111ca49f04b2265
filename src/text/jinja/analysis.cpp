#include "text/jinja/stages.h"

#include <algorithm>
#include <set>

#include "text/jinja/builtins.h"

namespace halfbyte::jinja {
namespace {

using Names = std::set<std::string_view>;

/// Everything but `if` gives its blocks a scope of their own. Such a scope is analysed after the
/// whole of the one around it, since it sees names that are mentioned further down there.
class Scope {
public:
    Scope(const Scope* outer, bool in_loop, int& line)
        : outer_(outer), in_loop_(in_loop), line_(line) {}

    /// Returns the names that are read in the block or anywhere below it.
    Names analyze(Block& block) && {
        visit(block);
        block.unset = std::move(unset_);
        for (Statement* statement : nested_) {
            analyze_nested(*statement);
        }
        return std::move(read_);
    }

private:
    bool knows(std::string_view name) const {
        return mentioned_.contains(name) || (outer_ != nullptr && outer_->knows(name));
    }

    void visit(Block& block) {
        for (Statement& statement : block.statements) {
            visit(statement);
        }
    }

    void visit(Statement& statement) {
        line_ = statement.line;
        if (statement.kind == StatementKind::branch) {
            visit_branch(statement);
            return;
        }
        if (statement.kind >= StatementKind::break_loop && !in_loop_) {
            fail("'break' and 'continue' belong in a loop");
        }
        for (const Expression& expression : statement.expressions) {
            read(expression, conditional_);
            if (statement.kind == StatementKind::loop) {
                break;  // Its filter has a scope of its own.
            }
        }
        if (statement.kind != StatementKind::loop && statement.kind != StatementKind::with) {
            for (const Expression& target : statement.targets) {
                assign(target);
            }
        }
        if (!statement.blocks.empty()) {
            nested_.push_back(&statement);
        }
    }

    void visit_branch(Statement& statement) {
        const bool was_conditional = std::exchange(conditional_, true);
        for (const Expression& condition : statement.expressions) {
            read(condition, true);
        }
        for (Block& block : statement.blocks) {
            visit(block);
        }
        conditional_ = was_conditional;
    }

    /// Under a condition, an unknown filter is an error only if it is reached. Templates rely on
    /// this to use filters that other servers add.
    void read(const Expression& expression, bool conditional) {
        line_ = expression.line;
        if (expression.kind == ExpressionKind::variable) {
            mentioned_.insert(expression.value.text());
            read_.insert(expression.value.text());
        } else if (expression.kind == ExpressionKind::filter && !conditional) {
            filter_named(expression.value.text());
        } else if (expression.kind == ExpressionKind::test && !conditional) {
            test_named(expression.value.text());
        }
        for (const Expression& operand : expression.operands) {
            read(operand, conditional || expression.kind == ExpressionKind::conditional);
        }
    }

    void assign(const Expression& target) {
        if (target.kind == ExpressionKind::tuple) {
            for (const Expression& part : target.operands) {
                assign(part);
            }
        } else if (target.kind == ExpressionKind::attribute) {
            read(target, conditional_);
        } else {
            if (target.value.text() == "loop" && in_loop_) {
                fail("'loop' cannot be assigned in a loop");
            }
            if (!conditional_ && !knows(target.value.text())) {
                unset_.push_back(target.value);
            }
            mentioned_.insert(target.value.text());
        }
    }

    void bind(const Expression& target) {
        if (target.kind == ExpressionKind::attribute) {
            fail("only 'set' can assign to an attribute");
        }
        if (target.kind == ExpressionKind::variable) {
            mentioned_.insert(target.value.text());
        }
        for (const Expression& part : target.operands) {
            bind(part);
        }
    }

    void analyze_nested(Statement& statement) {
        line_ = statement.line;
        if (statement.kind == StatementKind::loop) {
            analyze_loop(statement);
        } else if (statement.kind >= StatementKind::macro) {
            analyze_macro(statement.signature, statement.blocks.front());
        } else {
            Scope inner(this, in_loop_, line_);
            if (statement.kind == StatementKind::with) {
                for (const Expression& target : statement.targets) {
                    inner.bind(target);
                }
            }
            read_.merge(std::move(inner).analyze(statement.blocks.front()));
        }
    }

    void analyze_loop(Statement& statement) {
        Scope body(this, true, line_);
        body.bind(statement.targets.front());
        if (body.mentioned_.contains("loop")) {
            fail("'loop' cannot be assigned in a loop");
        }
        read_.merge(std::move(body).analyze(statement.blocks.front()));
        if (statement.expressions.size() > 1) {
            Scope filter(this, false, line_);
            filter.read(statement.expressions.back(), false);
            read_.merge(filter.read_);
        }
        if (statement.blocks.size() > 1) {
            read_.merge(Scope(this, in_loop_ && !statement.recursive, line_)
                            .analyze(statement.blocks.back()));
        }
    }

    void analyze_macro(Signature& signature, Block& block) {
        Scope body(this, false, line_);
        Names parameters;
        for (const Value& parameter : signature.parameters) {
            if (!parameters.insert(parameter.text()).second) {
                fail("the parameter '{}' is repeated", parameter.text());
            }
        }
        body.mentioned_ = parameters;
        for (const Expression& fallback : signature.defaults) {
            body.read(fallback, false);
        }
        Names used = std::move(body).analyze(block);
        const auto takes = [&](std::string_view name) {
            const auto is_name = [name](const Value& unset) { return unset.text() == name; };
            return used.contains(name) && !parameters.contains(name) &&
                   std::none_of(block.unset.begin(), block.unset.end(), is_name);
        };
        signature.takes_caller = takes("caller");
        signature.takes_varargs = takes("varargs");
        signature.takes_kwargs = takes("kwargs");
        read_.merge(used);
    }

    const Scope* outer_;
    bool in_loop_;
    int& line_;
    bool conditional_ = false;
    Names mentioned_;
    Names read_;
    std::vector<Value> unset_;
    std::vector<Statement*> nested_;
};

}  // namespace

void analyze(Block& root, int& line) {
    Scope(nullptr, false, line).analyze(root);
}

}  // namespace halfbyte::jinja
