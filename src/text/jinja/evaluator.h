#pragma once

#include "text/jinja/frame.h"

namespace halfbyte::jinja {

/// Computes expressions. It keeps `line` at the operation in progress, for errors.
class Evaluator {
public:
    Evaluator(Runtime& runtime, int& line) : runtime_(runtime), line_(line) {}

    Value evaluate(const Expression& expression, const Frame& frame);
    /// The filters of a `filter` or `set` block, applied to its text.
    Value filter_text(const Expression& filters, const Value& text, const Frame& frame);
    /// A call, given the body of a `call` block if `caller` is defined.
    Value call(const Expression& expression, const Frame& frame, const Value& caller = {});

private:
    Value variable(const Expression& expression, const Frame& frame) const;
    Value collection(const Expression& expression, const Frame& frame);
    Value access(const Expression& expression, const Frame& frame);
    Value slice(const Expression& expression, const Frame& frame);
    Value unary(const Expression& expression, const Frame& frame);
    Value short_circuit(const Expression& expression, const Frame& frame);
    Value conditional(const Expression& expression, const Frame& frame);
    Value chain(const Expression& expression, const Frame& frame);
    Value apply_builtin(const Expression& expression, const Value& subject, const Frame& frame);
    Arguments arguments(const Expression& expression, const Frame& frame);

    Runtime& runtime_;
    int& line_;
};

}  // namespace halfbyte::jinja
