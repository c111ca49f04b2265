#pragma once

#include "text/output/output_part.h"
#include "text/output/scanning.h"

namespace halfbyte {

/// Passes on the arguments of a call that writes them as one JSON object. Any other text goes on as
/// it is, so that the client can correct the model.
class JsonArguments {
public:
    void push(std::string_view text, OutputParts& parts) {
        for (const char byte : text) {
            if (first_ == 0 && !is_blank(byte)) {
                first_ = byte;
            }
            if (first_ != 0 && first_ != '{') {
                append_part(parts, {OutputPart::Kind::call, {byte}});
            } else if (tracker_.depth() > 0 || !is_blank(byte)) {
                append_part(parts, {OutputPart::Kind::call, tracker_.push(byte)});
            }
        }
    }

    /// The call is whole unless its object is still open.
    void close(OutputParts& parts) const {
        append_part(parts,
                    {OutputPart::Kind::call, first_ == 0 ? "{}" : "", "", tracker_.depth() <= 0});
    }

    /// Where markers are only text.
    bool in_string() const { return tracker_.in_string(); }

private:
    JsonTracker tracker_;
    char first_ = 0;
};

}  // namespace halfbyte
