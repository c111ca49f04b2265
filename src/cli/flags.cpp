#include "cli/flags.h"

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

Flag switch_flag(std::string names, bool& value, bool when_given, std::string help) {
    return {std::move(names), "", std::move(help), "",
            [&value, when_given](const std::string& /*text*/) { value = when_given; }};
}

Flag text_flag(std::string names, std::string value_name, std::string& value, std::string help) {
    return {std::move(names), std::move(value_name), std::move(help), value,
            [&value](const std::string& text) { value = text; }};
}

}  // namespace halfbyte
