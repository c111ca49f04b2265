#pragma once

#include <string>
#include <vector>

namespace halfbyte {

/// A stretch of a model's output, with its markup taken away.
struct OutputPart {
    enum class Kind { reasoning, answer, call };

    Kind kind = Kind::answer;
    std::string text;    // of a call: its arguments, as JSON
    std::string name;    // the tool, in the first part of a call alone
    bool whole = false;  // the call ends here, and was not cut short

    bool continues(const OutputPart& last) const { return kind == last.kind && name.empty(); }
    bool operator==(const OutputPart&) const = default;
};

using OutputParts = std::vector<OutputPart>;

/// Joins `part` to the last one if it continues that. An empty part adds nothing.
inline void append_part(OutputParts& parts, const OutputPart& part) {
    if (part.text.empty() && part.name.empty() && !part.whole) {
        return;
    }
    if (parts.empty() || !part.continues(parts.back())) {
        parts.push_back(part);
        return;
    }
    parts.back().text += part.text;
    parts.back().whole = part.whole;
}

}  // namespace halfbyte
