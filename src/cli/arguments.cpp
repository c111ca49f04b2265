// The only file that compiles the argument parser.

#include "cli/arguments.h"

#include <CLI/CLI.hpp>

#include <algorithm>

namespace halfbyte {
namespace {

void set_flag(const Flag& flag, const std::string& value) {
    try {
        flag.set(value);
    } catch (const Error& error) {
        fail("{}: {}", flag.name(), error.what());
    }
}

CLI::Option* add_flag(CLI::App& parser, const Flag& flag) {
    if (flag.value_name.empty()) {
        return parser.add_flag_callback(flag.names, [&flag] { set_flag(flag, ""); });
    }
    if (flag.repeats && flag.is_positional()) {
        const auto set_all = [&flag](const std::vector<std::string>& values) {
            std::ranges::for_each(values, flag.set);
        };
        return parser.add_option_function<std::vector<std::string>>(flag.names, set_all);
    }
    const auto set = [&flag](const CLI::results_t& values) {
        set_flag(flag, values.back());
        return true;
    };
    return parser.add_option(flag.names, set, "")
        ->trigger_on_parse(flag.repeats)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

[[noreturn]] void refuse_word(const Flags& flags, const std::string& word) {
    if (word.starts_with('-')) {
        // What is joined to the name may be a key.
        refuse_unknown_flag(flags, word.substr(0, word.find_first_of(" \t:=")));
    }
    const bool may_be_key = std::ranges::count(flags, "KEY", &Flag::value_name) > 0;
    fail("{} is neither a flag nor the value of one", may_be_key ? "a word" : "'" + word + "'");
}

}  // namespace

void set_flags(const Flags& flags, const std::vector<std::string>& words) {
    CLI::App parser;
    parser.set_help_flag();
    parser.allow_extras();
    std::vector<CLI::Option*> options;
    for (const Flag& flag : flags) {
        options.push_back(add_flag(parser, flag));
    }

    try {
        parser.parse(std::vector(words.rbegin(), words.rend()));  // it takes them from the back
    } catch (const CLI::ArgumentMismatch&) {
        fail("{} needs a value", words.back());
    } catch (const CLI::ParseError& error) {
        fail("{}", error.what());
    }

    // First, since a flag that is missing is often one that was mistyped.
    for (const std::string& word : parser.remaining()) {
        if (word != "--") {
            refuse_word(flags, word);
        }
    }
    for (std::size_t i = 0; i < flags.size(); ++i) {
        if (flags[i].required && options[i]->empty()) {
            fail("{} is required", flags[i].name());
        }
    }
}

}  // namespace halfbyte
