#pragma once

#include <optional>
#include <string>

#include "base/json.h"

namespace halfbyte::bench {

/// What the prompts of a result were made of.
struct PromptSource {
    std::string kind = "random";  // or that of a data set
    std::string dataset;          // its file's name

    /// "random tokens", or "ShareGPT from chats.json"
    std::string describe() const;

    /// Why a speed that was measured with these prompts may mislead, if it may.
    std::optional<std::string> caveat(std::optional<double> accept_length) const;

    /// As the fields "prompts" and "dataset". An object without them means random tokens.
    void write(Json& object) const;
    static PromptSource read(const Json& object);
};

}  // namespace halfbyte::bench
