#include "text/jinja/stages.h"

#include "text/jinja/conversions.h"
#include "text/jinja/evaluator.h"
#include "text/jinja/iteration.h"

namespace halfbyte::jinja {
namespace {

/// How a block ended.
enum class Flow { finished, broke, continued };

class Interpreter {
public:
    explicit Interpreter(int& line) : line_(line), evaluator_(runtime_, line) {}

    Flow run(const Block& block, Frame& frame, std::string& out) {
        const Descent descent = runtime_.budget.descend();
        for (const Statement& statement : block.statements) {
            line_ = statement.line;
            runtime_.budget.step();
            if (const Flow flow = run(statement, frame, out); flow != Flow::finished) {
                return flow;
            }
        }
        return Flow::finished;
    }

private:
    Flow run(const Statement& statement, Frame& frame, std::string& out) {
        switch (statement.kind) {
            case StatementKind::output:
                for (const Expression& expression : statement.expressions) {
                    write(stringify(evaluator_.evaluate(expression, frame)).text(), out);
                }
                break;
            case StatementKind::branch:
                return run_branch(statement, frame, out);
            case StatementKind::loop:
                return run_loop(statement, evaluator_.evaluate(statement.expressions[0], frame), 0,
                                frame, out);
            case StatementKind::set:
                assign(statement.targets[0], evaluator_.evaluate(statement.expressions[0], frame),
                       frame);
                break;
            case StatementKind::macro:
                assign(statement.targets[0], make_macro(statement, frame), frame);
                break;
            case StatementKind::set_block:
            case StatementKind::filter:
                return run_captured(statement, frame, out);
            case StatementKind::with:
            case StatementKind::generation:
                return run_scoped(statement, frame, out);
            case StatementKind::call: {
                const Value caller = make_macro(statement, frame);
                write(evaluator_.call(statement.expressions[0], frame, caller).text(), out);
                break;
            }
            case StatementKind::break_loop:
                return Flow::broke;
            case StatementKind::continue_loop:
                return Flow::continued;
        }
        return Flow::finished;
    }

    void write(std::string_view text, std::string& out) {
        check_size(out.size() + text.size());
        runtime_.budget.touch(text.size());
        out += text;
    }

    Flow run_branch(const Statement& statement, Frame& frame, std::string& out) {
        for (std::size_t index = 0; index < statement.blocks.size(); ++index) {
            if (index == statement.expressions.size() ||
                evaluator_.evaluate(statement.expressions[index], frame).is_true()) {
                return run(statement.blocks[index], frame, out);
            }
        }
        return Flow::finished;
    }

    Flow run_captured(const Statement& statement, Frame& frame, std::string& out) {
        Frame inner(&frame, statement.blocks[0]);
        std::string text;
        if (const Flow flow = run(statement.blocks[0], inner, text); flow != Flow::finished) {
            return flow;
        }
        const Value result =
            evaluator_.filter_text(statement.expressions[0], Value::string(std::move(text)), inner);
        if (statement.kind == StatementKind::filter) {
            write(result.text(), out);
        } else {
            assign(statement.targets[0], result, frame);
        }
        return Flow::finished;
    }

    Flow run_scoped(const Statement& statement, const Frame& frame, std::string& out) {
        Frame inner(&frame, statement.blocks[0]);
        for (std::size_t index = 0; index < statement.targets.size(); ++index) {
            assign(statement.targets[index],
                   evaluator_.evaluate(statement.expressions[index], frame), inner);
        }
        return run(statement.blocks[0], inner, out);
    }

    Flow run_loop(const Statement& statement, const Value& iterable, int level, const Frame& frame,
                  std::string& out) {
        const auto loop = std::make_shared<Loop>(loop_items(statement, iterable, frame), level,
                                                 loop_recursion(statement, level, frame));
        // It is closed however the statement is left.
        const std::unique_ptr<Loop, void (*)(Loop*)> open(loop.get(),
                                                          [](Loop* it) { it->close(); });
        const Value variable = Value::object(Kind::loop, loop);

        // Jinja runs `else` unless some turn reached the end of the body.
        bool completed_a_turn = false;
        for (Flow flow = Flow::finished; flow != Flow::broke && loop->advance();) {
            runtime_.budget.step();
            Frame turn(&frame, statement.blocks[0]);
            turn.set(loop_name_, variable);
            assign(statement.targets[0], loop->current(), turn);
            flow = run(statement.blocks[0], turn, out);
            completed_a_turn = completed_a_turn || flow == Flow::finished;
        }
        if (completed_a_turn || statement.blocks.size() == 1) {
            return Flow::finished;
        }
        Frame otherwise(&frame, statement.blocks[1]);
        return run(statement.blocks[1], otherwise, out);
    }

    Cursor loop_items(const Statement& statement, const Value& iterable, const Frame& frame) {
        Cursor next = iterate(iterable, runtime_.budget);
        if (statement.expressions.size() == 1) {
            return next;
        }
        return [this, &statement, &frame, next = std::move(next)]() -> std::optional<Value> {
            while (const auto item = next()) {
                runtime_.budget.step();
                Frame trial(&frame);
                Value unpacked = assign(statement.targets[0], *item, trial);
                if (evaluator_.evaluate(statement.expressions[1], trial).is_true()) {
                    return unpacked;
                }
            }
            return std::nullopt;
        };
    }

    Loop::Recursion loop_recursion(const Statement& statement, int level, const Frame& frame) {
        if (!statement.recursive) {
            return nullptr;
        }
        return [this, &statement, level, &frame](const Value& iterable) {
            std::string text;
            run_loop(statement, iterable, level + 1, frame, text);
            return Value::string(std::move(text));
        };
    }

    /// Returns the value as the target now holds it: a tuple if it was unpacked.
    Value assign(const Expression& target, const Value& value, Frame& frame) {
        line_ = target.line;
        if (target.kind == ExpressionKind::variable) {
            frame.set(target.value, value);
            return value;
        }
        if (target.kind == ExpressionKind::attribute) {
            const Value owner = evaluator_.evaluate(target.operands[0], frame);
            if (!owner.is(Kind::name_space)) {
                owner.reject("a namespace to assign to");
            }
            check_field_name(target.value);
            owner.as<Dict>().set(target.value, value);
            return value;
        }
        std::vector<Value> parts = collect(value, runtime_.budget);
        if (parts.size() != target.operands.size()) {
            fail("expected {} values to unpack, not {}", target.operands.size(), parts.size());
        }
        for (std::size_t index = 0; index < parts.size(); ++index) {
            parts[index] = assign(target.operands[index], parts[index], frame);
        }
        return Value::tuple(std::move(parts));
    }

    Value make_macro(const Statement& statement, Frame& frame) {
        const auto body = [this, &statement, home = frame.handle()](Arguments arguments, Runtime&) {
            const auto outer = home.lock();
            if (!outer) {
                fail("calling a macro after its scope has ended is not supported");
            }
            return call_macro(statement, std::move(arguments), **outer);
        };
        return make_function(body).marked();
    }

    Value call_macro(const Statement& macro, Arguments arguments, const Frame& outer) {
        const int calling_line = line_;
        runtime_.budget.step();
        Frame frame(&outer, macro.blocks[0]);
        bind_parameters(macro, std::move(arguments), frame);
        std::string text;
        run(macro.blocks[0], frame, text);
        line_ = calling_line;
        return Value::string(std::move(text));
    }

    void bind_parameters(const Statement& macro, Arguments arguments, Frame& frame) {
        const Signature& signature = macro.signature;
        Call call(macro.targets.empty() ? "caller" : macro.targets[0].value.text(), {},
                  std::move(arguments), runtime_);
        std::vector<std::size_t> omitted;
        for (std::size_t index = 0; index < signature.parameters.size(); ++index) {
            const Value& name = signature.parameters[index];
            const auto given = call.take(name.text());
            frame.set(name, given ? *given : Value::missing(name));
            if (!given) {
                omitted.push_back(index);
            }
        }
        bind_special_parameters(signature, call, frame);

        const std::size_t required = signature.parameters.size() - signature.defaults.size();
        for (const std::size_t index : omitted) {
            if (index >= required) {
                frame.set(signature.parameters[index],
                          evaluator_.evaluate(signature.defaults[index - required], frame));
            }
        }
    }

    static void bind_special_parameters(const Signature& signature, Call& call, Frame& frame) {
        if (signature.takes_varargs) {
            frame.set(Value::string("varargs"), Value::tuple(call.remaining_positional()));
        }
        if (signature.takes_caller && !call.has_positional()) {
            const Value name = Value::string("caller");
            frame.set(name, call.take("caller").value_or(Value::missing(name)));
        }
        if (signature.takes_kwargs) {
            frame.set(Value::string("kwargs"), Value::dict(call.remaining_named()));
        }
        call.finish();
    }

    int& line_;
    Runtime runtime_;
    Evaluator evaluator_;
    const Value loop_name_ = Value::string("loop");
};

}  // namespace

std::string interpret(const Block& root, const Dict& variables, int& line) {
    Interpreter interpreter(line);
    const Frame given(variables);
    Frame top(&given, root);
    std::string out;
    interpreter.run(root, top, out);
    return out;
}

}  // namespace halfbyte::jinja
