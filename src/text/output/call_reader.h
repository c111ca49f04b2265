#pragma once

#include <memory>
#include <string>

#include "text/output/markup.h"
#include "text/output/output_part.h"

namespace halfbyte {

/// Reads what follows one marker, such as <tool_call>. It adds no part before it has the tool's
/// name.
class CallReader {
public:
    enum class Status {
        reading,
        ended,
        not_a_call,  // it has added nothing, and the bytes are ordinary text
    };

    virtual ~CallReader() = default;

    virtual Status push(char byte, OutputParts& parts) = 0;

    /// The model has ended its turn without </tool_call>. The call is whole if that is all it
    /// lacks.
    virtual Status end_of_turn(OutputParts& parts) = 0;

protected:
    /// Calls that were sent cannot be taken back, so the text that follows them is the answer.
    static Status give_up(bool has_called, const std::string& text, OutputParts& parts) {
        if (!has_called) {
            return Status::not_a_call;
        }
        append_part(parts, {OutputPart::Kind::answer, text});
        return Status::ended;
    }
};

// As `CallSyntax::make_reader`.
std::unique_ptr<CallReader> make_tagged_call_reader(const CallStart& start);
std::unique_ptr<CallReader> make_json_call_reader(const CallStart& start);
std::unique_ptr<CallReader> make_call_list_reader(const CallStart& start);
std::unique_ptr<CallReader> make_call_block_reader(const CallStart& start);

}  // namespace halfbyte
