#include "cli/flags.h"

#include <algorithm>

#include "base/suggest.h"

namespace halfbyte {

void add_group(Flags& flags, const std::string& heading, Flags more) {
    for (Flag& flag : more) {
        flag.group = heading;
        flags.push_back(std::move(flag));
    }
}

Flag required(Flag flag) {
    flag.required = true;
    return flag;
}

void refuse_unknown_flag(const Flags& flags, const std::string& given) {
    std::vector<std::string> known = {"--help"};
    for (const Flag& flag : flags) {
        if (!flag.is_positional()) {
            std::ranges::move(split_list(flag.names), std::back_inserter(known));
        }
    }
    fail("{} is not a known flag{}", given, did_you_mean(given, known));
}

void refuse_unknown_choice(const std::string& choices, const std::string& given) {
    fail("must be one of {}, but is '{}'{}", choices, given,
         did_you_mean(given, split_list(choices, '|')));
}

Flag switch_flag(std::string names, bool& value, bool when_given, std::string help) {
    return {std::move(names), "", std::move(help), "",
            [&value, when_given](const std::string& /*text*/) { value = when_given; }};
}

Flag text_flag(std::string names, std::string value_name, std::string& value, std::string help) {
    return {std::move(names), std::move(value_name), std::move(help), value,
            [&value](const std::string& text) { value = text; }};
}

Flag output_file_flag(std::string& path) {
    return text_flag("--output-file", "FILE", path, "Where to write the result, as JSON");
}

}  // namespace halfbyte
