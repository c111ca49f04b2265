#pragma once

// Schemas that are small to send and dear to follow, and large ones that users do bring.

#include <fmt/core.h>

#include <array>
#include <string>

#include "base/function_ref.h"

namespace halfbyte {

inline std::string joined(int count, FunctionRef<std::string(int)> item) {
    std::string list;
    for (int i = 0; i < count; ++i) {
        list += (i == 0 ? "" : ",") + item(i);
    }
    return list;
}

/// Six letters, which differ for each number.
inline std::string word(int number) {
    std::string letters;
    for (unsigned rest = number * 7919U + 1; letters.size() < 6; rest /= 26) {
        letters += static_cast<char>('a' + rest % 26);
    }
    return letters;
}

inline std::string any_of(int count, FunctionRef<std::string(int)> branch) {
    return R"({"anyOf":[)" + joined(count, branch) + "]}";
}

inline std::string arrays_of_themselves(int count, bool all_different) {
    return any_of(count, [&](int i) {
        return fmt::format(R"({{"type":"array","items":{{"$ref":"#"}},"maxItems":{}}})",
                           all_different ? i + 1 : 9);
    });
}

inline std::string string_patterns(int count) {
    return any_of(count, [](int i) {
        return fmt::format(R"({{"type":"string","pattern":"^[^{:.2}]*{}$"}})", word(i),
                           word(i + 1));
    });
}

/// An object of twelve described properties. Some refer to one of so many components.
inline std::string record(int number, int components) {
    const std::string properties = joined(12, [&](int i) {
        const int n = number * 12 + i;
        const std::string other =
            components == 0
                ? R"("type":"boolean")"
                : fmt::format(R"("$ref":"#/components/schemas/M{}")", n * 31 % components);
        const std::array<std::string, 9> kinds = {
            fmt::format(R"("type":"string","maxLength":{})", 1 + n % 300),
            fmt::format(R"("type":"integer","minimum":0,"maximum":{})", 1 + n % 100),
            fmt::format(R"("type":"string","format":"{}")",
                        std::array{"date-time", "uri", "email", "uuid"}[n % 4]),
            fmt::format(R"("enum":["{}","{}","{}"])", word(n), word(n + 1), word(n + 2)),
            R"("type":["string","null"],"pattern":"^[a-z0-9_]{1,40}$")",
            R"("type":"object","additionalProperties":{"type":"string"})",
            R"("type":"number")",
            other,
            R"("type":"array","items":{)" + other + "}"};
        return fmt::format(
            R"("{}_{}":{{{},"description":"What the field is for, in a few words."}})", word(n),
            word(i), kinds[i % kinds.size()]);
    });
    return fmt::format(R"({{"type":"object","required":["{}_{}"],"properties":{{{}}}}})",
                       word(number * 12), word(0), properties);
}

inline std::string openapi_components(int count) {
    const auto reference = [](int i) {
        return fmt::format(R"({{"$ref":"#/components/schemas/M{}"}})", i);
    };
    const auto component = [&](int i) { return fmt::format(R"("M{}":{})", i, record(i, count)); };
    return fmt::format(R"({{"anyOf":[{}],"components":{{"schemas":{{{}}}}}}})",
                       joined(count, reference), joined(count, component));
}

}  // namespace halfbyte
