#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/json.h"
#include "text/output/call_reader.h"
#include "text/output/scanning.h"

namespace halfbyte {

/// Holds back the calls in a model's reasoning. Only the end of the output shows whether it made
/// them too early, or merely thought of them.
class EarlyCalls {
public:
    /// Without a syntax it holds nothing.
    EarlyCalls(const CallSyntax* syntax, std::shared_ptr<const Json> schemas);

    /// Returns what is now known to be thought.
    std::string push(std::string_view reasoning);

    /// All that is held, as thought.
    std::string release();

    struct Split {
        std::string thought;
        std::string calls;  // still in their markup; may be empty
    };

    /// At the end of a turn that has no answer. If the reasoning was `closed`, only the calls that
    /// end it were meant.
    Split end_of_turn(bool closed);

private:
    void read(char byte, std::string& thought);
    void read_prose(std::string_view text, std::string& thought);
    std::string take_settled();

    const CallSyntax* syntax_;
    std::shared_ptr<const Json> schemas_;
    MarkerScanner scanner_;

    std::string held_;                     // from the first call on
    std::optional<std::size_t> last_run_;  // where the calls begin that only blanks have followed
    std::size_t prose_bytes_ = 0;          // since the last call

    std::unique_ptr<CallReader> call_;
    std::string call_text_;  // with its marker
};

}  // namespace halfbyte
