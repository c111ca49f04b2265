#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "text/output/argument_value.h"
#include "text/output/markup.h"
#include "text/output/output_part.h"
#include "text/output/scanning.h"

namespace halfbyte {

/// Reads the arguments of one call that writes each as an element with its key in the opening tag,
/// such as <parameter=k>v</parameter>. The first byte must begin such a tag, or one that ends the
/// call.
///
/// Nothing in a value is escaped, so its closing tag ends it only before another argument or the
/// end of the call.
class ElementArguments {
public:
    /// `parameters` is null for an unknown tool. Both must outlive it.
    ElementArguments(const CallSyntax& syntax, const Json* parameters);

    /// Returns the tag that ends the call, if the byte completes one.
    std::string_view push(char byte, OutputParts& parts);

    /// The call is whole unless the turn has ended inside a key or a value.
    void end_of_turn(OutputParts& parts);

private:
    enum class Place { between, key, value };

    std::string_view read_tag(std::string_view tag, OutputParts& parts);
    void read_key(char byte, OutputParts& parts);
    void write_key(std::string_view key, OutputParts& parts);
    std::string_view read_value(char byte, OutputParts& parts);
    void end_value(std::size_t held_bytes, OutputParts& parts);
    void close(OutputParts& parts) const;

    const ArgumentTags& tags_;
    const Json* parameters_;
    std::string_view value_close_;
    std::string_view call_close_;
    std::string_view block_close_;

    MarkerScanner scanner_;
    Place place_ = Place::between;
    int arguments_ = 0;
    bool is_whole_ = true;
    std::string key_;  // with the rest of its tag
    bool key_has_ended_ = false;

    std::optional<ArgumentValue> value_;
    bool may_skip_newline_ = false;
    std::string held_;                       // tags and blanks, which the value may yet go on past
    std::optional<std::size_t> closed_at_;   // of the value's closing tag, if no other tag follows
    std::optional<std::size_t> closers_at_;  // of the closing tags that `held_` ends with
};

}  // namespace halfbyte
