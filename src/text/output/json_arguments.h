#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "text/output/output_part.h"
#include "text/output/scanning.h"

namespace halfbyte {

/// Passes on the arguments of a call that writes them as one JSON object. Any other text goes on as
/// it is, so that the client can correct the model.
class JsonArguments {
public:
    void push(std::string_view text, OutputParts& parts) {
        for (const char byte : text) {
            const bool is_outside = tracker_.depth() == 0 && !passes_on_;
            if (is_outside && is_blank(byte)) {
                blanks_.append(has_object_ ? 1 : 0, byte);
            } else if (passes_on_ || (is_outside && (has_object_ || byte != '{'))) {
                passes_on_ = true;
                append_part(parts, {OutputPart::Kind::call, std::exchange(blanks_, {}) + byte});
            } else {
                has_object_ = true;
                append_part(parts, {OutputPart::Kind::call, tracker_.push(byte)});
            }
        }
    }

    /// The call is whole unless its object is still open, or other text follows that.
    void close(OutputParts& parts) const {
        const bool whole = !has_object_ || (tracker_.depth() == 0 && !passes_on_);
        append_part(parts,
                    {OutputPart::Kind::call, has_object_ || passes_on_ ? "" : "{}", "", whole});
    }

    /// Where markers are only text.
    bool in_string() const { return tracker_.in_string(); }

private:
    JsonTracker tracker_;
    bool has_object_ = false;
    bool passes_on_ = false;  // text that is no part of the object
    std::string blanks_;      // after the object
};

}  // namespace halfbyte
