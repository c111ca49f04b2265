#include "text/grammar/outline.h"

#include <vector>

namespace halfbyte::grammar {
namespace {

constexpr int kMostMembers = 10'000;

}  // namespace

void check_size(std::string_view source, std::string_view name, const GrammarLimits& limits) {
    if (source.size() > limits.schema_bytes) {
        fail("{} has {} bytes, but the limit is {} (--max-schema-bytes)", name, source.size(),
             limits.schema_bytes);
    }
}

std::size_t check_outline(std::string_view text, std::string_view name, int schema_depth) {
    // A schema lies two levels below its parent, and constants and annotations need some more.
    const std::size_t deepest = 2 * static_cast<std::size_t>(schema_depth) + 64;
    std::vector<int> members = {0};
    std::size_t values = 1;
    bool in_string = false;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const char symbol = text[i];
        if (in_string || symbol == '"') {
            in_string = in_string != (symbol == '"');
            i += symbol == '\\' ? 1 : 0;
        } else if (symbol == '{' || symbol == '[') {
            members.push_back(0);
            ++values;
        } else if (symbol == ',') {
            ++values;
        } else if ((symbol == '}' || symbol == ']') && members.size() > 1) {
            members.pop_back();
        } else if (symbol == ':' && ++members.back() > kMostMembers) {
            fail("{} has an object with more than {} members", name, kMostMembers);
        }
        if (members.size() > deepest) {
            fail("{} is nested deeper than the limit of {} (--max-schema-depth)", name,
                 schema_depth);
        }
    }
    return values;
}

}  // namespace halfbyte::grammar
