#pragma once

#include <string>
#include <string_view>

#include "text/output/argument_types.h"
#include "text/output/scanning.h"

namespace halfbyte {

/// Turns the text of one tagged argument into JSON. A string is written raw and any other value as
/// JSON, so only its types can tell the string "7" from the number. Text is held back no longer
/// than it takes to decide that.
class ArgumentValue {
public:
    /// With `takes_python_words`, True, False and None count even where a string may stand.
    explicit ArgumentValue(ArgumentTypes types, bool takes_python_words = false)
        : types_(std::move(types)), takes_python_words_(takes_python_words) {}

    /// Each returns the JSON that is now certain.
    std::string push(std::string_view text);
    std::string finish();

    /// Inside a string of a JSON array or object, where markers are only text.
    bool in_json_string() const { return tracker_.in_string(); }

    bool may_be_string() const { return types_.allows(ArgumentTypes::kString); }

private:
    enum class Form { undecided, string, container };

    std::string push_byte(char byte);
    Form decide(char byte) const;
    bool may_be_other_than_string(char byte) const;
    std::string held_as_json() const;

    ArgumentTypes types_;
    bool takes_python_words_;
    Form form_ = Form::undecided;
    std::string held_;
    JsonTracker tracker_;
};

}  // namespace halfbyte
