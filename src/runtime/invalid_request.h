#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace halfbyte {

/// A request that is wrong in one field. `problem` continues a sentence that begins with its name.
class InvalidRequest : public Error {
public:
    InvalidRequest(std::string_view field, std::string_view problem, std::string code = {})
        : Error(fmt::format("'{}' {}.", field, problem)), field(field), code(std::move(code)) {}

    std::string field;
    std::string code;  // OpenAI's, if a program may need to tell the cause
};

inline constexpr const char* kUnsupportedValue = "unsupported_value";

/// A prompt and its output do not fit the context.
class ContextOverflow : public InvalidRequest {
public:
    struct Lengths {
        int context = 0;
        std::size_t prompt = 0;
        bool is_exact = true;  // or else the prompt has more, which were not counted
        int output = 0;
    };

    ContextOverflow(std::string_view field, const Lengths& lengths)
        : InvalidRequest(field, describe(lengths), "context_length_exceeded"), lengths(lengths) {}

    Lengths lengths;

private:
    static std::string describe(const Lengths& lengths) {
        return fmt::format(
            "is too long: the model's maximum context length is {} tokens, but the prompt has {} "
            "{} (--context-length)",
            lengths.context, lengths.prompt,
            lengths.is_exact ? fmt::format("and the output needs {}", lengths.output) : "or more");
    }
};

}  // namespace halfbyte
