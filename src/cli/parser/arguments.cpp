// The only file that includes CLI11, which is slow to compile.

#include "cli/parser/arguments.h"

#include <CLI/CLI.hpp>

#include <algorithm>

#include "base/suggest.h"
#include "cli/parser/help.h"
#include "cli/parser/launch_line.h"

namespace halfbyte {
namespace {

constexpr int kWrongArguments = 2;

void add_flag(CLI::App& app, const Flag& flag) {
    const auto set = [&flag](const CLI::results_t& values) {
        try {
            std::ranges::for_each(values, std::cref(flag.set));
        } catch (const Error& error) {
            fail("{}: {}", flag.name(), error.what());
        }
        return true;
    };
    CLI::Option* option = flag.is_switch() ? app.add_flag_callback(flag.names, [set] { set({""}); })
                                           : app.add_option(flag.names, set, "");
    option->description(flag_description(flag))->type_name(value_name_shown(flag));
    option->group(flag.group)->required(flag.required)->take_last()->trigger_on_parse(flag.repeats);
    if (flag.repeats && flag.is_positional()) {
        option->expected(1, -1)->allow_extra_args();
    }
}

[[noreturn]] void refuse_subcommand(const Command& command, const std::string& word) {
    std::vector<std::string> known = {"--help", "--version"};
    for (const Command& subcommand : command.subcommands) {
        known.push_back(subcommand.name);
        if (std::ranges::count(subcommand.subcommands, word, &Command::name) > 0) {
            fail("'{0}' is not a command; did you mean {1} {0}?", word, subcommand.name);
        }
    }
    const std::string name = word.substr(0, word.find('='));
    fail("'{}' is not a command{}", name, did_you_mean(name, known));
}

/// CLI11's own message would suggest nothing, and would quote a key.
void refuse_leftovers(const CLI::App& app, const Flags& flags) {
    for (const std::string& word : app.remaining()) {
        if (word == "--") {
            continue;
        }
        if (word.starts_with('-')) {
            refuse_unknown_flag(flags, word);
        }
        const bool may_be_key = std::ranges::count(flags, "KEY", &Flag::value_name) > 0;
        fail("{} is neither a flag nor the value of one", may_be_key ? "a word" : "'" + word + "'");
    }
}

void set_flags(CLI::App& app, const Flags& flags, const std::vector<std::string>& words) {
    app.set_help_flag();  // or `-hx` would pass for it
    try {
        app.allow_extras()->parse(std::vector(words.rbegin(), words.rend()));  // it pops them
    } catch (const CLI::ArgumentMismatch&) {
        fail("{} needs a value", words.back());
    } catch (const CLI::RequiredError&) {
        refuse_leftovers(app, flags);  // a flag that is missing is often one that was mistyped
        throw;
    }
    refuse_leftovers(app, flags);
}

void describe(CLI::App& app, const Command& command) {
    app.footer(example_section(command))->group("Commands, each with its own --help");
    app.require_subcommand(0, 1)->get_formatter()->column_width(kHelpColumn);
    for (const Flag& flag : command.flags) {
        add_flag(app, flag);
    }
    for (const Command& subcommand : command.subcommands) {
        app.add_subcommand(subcommand.name, command_description(subcommand));
    }
}

struct ChosenCommand {
    const Command* command;
    std::string path;  // such as "halfbyte eval kl"
    bool wants_help = false;
};

/// Removes the words that name the command. CLI11 is not left to do it: in a subcommand, `--` would
/// hand the rest of the line back to the parent.
ChosenCommand take_command(const Command& program, std::vector<std::string>& words) {
    ChosenCommand chosen = {&program, program.name};
    chosen.wants_help = std::ranges::count(words, "--help") + std::ranges::count(words, "-h") > 0;
    while (!words.empty() && !chosen.command->subcommands.empty()) {
        const std::vector<Command>& subcommands = chosen.command->subcommands;
        if (is_among(words.front(), {"help", "--help", "-h"})) {
            chosen.wants_help = true;
            words.erase(words.begin());
            continue;
        }
        auto found = std::ranges::find(subcommands, words.front(), &Command::name);
        if (found != subcommands.end()) {
            words.erase(words.begin());
        } else if (is_bare_launch_line(words)) {
            found = std::ranges::find(subcommands, true, &Command::launches);
        }
        if (found == subcommands.end()) {
            break;
        }
        chosen.command = &*found;
        chosen.path += " " + found->name;
    }
    return chosen;
}

}  // namespace

const Command& parse_arguments(const Command& program, std::vector<std::string> words) {
    const ChosenCommand chosen = take_command(program, words);
    const Command& command = *chosen.command;
    const std::string version = program.name + " " + HALFBYTE_VERSION;
    CLI::App app(command_heading(command), chosen.path);
    app.set_version_flag(&command == &program ? "--version" : "", version);
    describe(app, command);

    // Help comes even if a word is wrong.
    if (chosen.wants_help || words == std::vector<std::string>{"--version"}) {
        fmt::print("{}", chosen.wants_help ? app.help() : version + "\n");
        throw ExitStatus(0);
    }
    if (!command.run && words.empty()) {
        fmt::print(stderr, "{}", app.help());
        throw ExitStatus(kWrongArguments);
    }
    try {
        if (!command.subcommands.empty()) {
            refuse_subcommand(command, words.front());
        }
        set_flags(app, command.flags,
                  command.launches ? expand_launch_line(command.flags, words) : words);
    } catch (const std::runtime_error& error) {
        fmt::print(stderr, "{}: error: {}\nFor an example and more, run: {} --help\n", program.name,
                   error.what(), chosen.path);
        throw ExitStatus(kWrongArguments);
    }
    return command;
}

}  // namespace halfbyte
