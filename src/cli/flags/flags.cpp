#include "cli/flags/flags.h"

#include <algorithm>

#include "base/suggest.h"

namespace halfbyte {
namespace {

/// What is joined to a flag's name may be a key, so no error may quote it.
std::string name_alone(const std::string& word) {
    return word.substr(0, word.find_first_of(" \t:="));
}

}  // namespace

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

const Flag& find_flag(const Flags& flags, const std::string& given) {
    if (name_alone(given) != given) {
        fail("{} is joined to what follows it: a flag and its value must be given apart",
             name_alone(given));
    }
    std::vector<const Flag*> candidates;
    for (const Flag& flag : flags) {
        const std::vector<std::string> names = split_list(flag.names);
        if (std::ranges::count(names, given) > 0) {
            return flag;
        }
        if (std::ranges::any_of(names, [&](const auto& name) { return name.starts_with(given); })) {
            candidates.push_back(&flag);
        }
    }
    if (candidates.empty()) {
        refuse_unknown_flag(flags, given);
    }
    if (candidates.size() > 1) {
        fail("{} could mean {} or {}", given, candidates[0]->name(), candidates[1]->name());
    }
    return *candidates.front();
}

void refuse_unknown_flag(const Flags& flags, const std::string& given) {
    std::vector<std::string> known = {"--help"};
    for (const Flag& flag : flags) {
        if (!flag.is_positional()) {
            std::ranges::move(split_list(flag.names), std::back_inserter(known));
        }
    }
    const std::string name = name_alone(given);
    fail("{} is not a known flag{}", name, did_you_mean(name, known));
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
