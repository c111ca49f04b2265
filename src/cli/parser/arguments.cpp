// The only file that includes CLI11, which is slow to compile.

#include "cli/parser/arguments.h"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <utility>

#include "base/suggest.h"
#include "cli/launch_line.h"
#include "cli/parser/help.h"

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
[[noreturn]] void refuse_word(const Command& command, const std::string& word) {
    if (!command.subcommands.empty()) {
        refuse_subcommand(command, word);
    }
    if (word.starts_with('-')) {
        refuse_unknown_flag(command.flags, word);
    }
    const bool may_be_key = std::ranges::count(command.flags, "KEY", &Flag::value_name) > 0;
    fail("{} is neither a flag nor the value of one", may_be_key ? "a word" : "'" + word + "'");
}

class ArgumentParser {
public:
    explicit ArgumentParser(const Command& program)
        : program_(program), app_("", program.name), chosen_(&program), path_(program.name) {
        app_.allow_extras()->require_subcommand(0, 1)->group("Commands, each with its own --help");
        app_.get_formatter()->column_width(kHelpColumn);
        app_.set_version_flag("--version", program.name + " " + HALFBYTE_VERSION);
        describe(app_, program, program.name);
    }

    const Command& parse(std::vector<std::string> words) {
        try {
            set_flags(in_plain_form(std::move(words)));
        } catch (const CLI::Success& help_or_version) {
            throw ExitStatus(app_.exit(help_or_version));
        } catch (const std::runtime_error& error) {
            fmt::print(stderr, "{}: error: {}\nFor an example and more, run: {} --help\n",
                       program_.name, error.what(), path_);
            throw ExitStatus(kWrongArguments);
        }
        if (!chosen_->run) {
            fmt::print(stderr, "{}", app_.help());
            throw ExitStatus(kWrongArguments);
        }
        return *chosen_;
    }

private:
    void describe(CLI::App& app, const Command& command, const std::string& path) {
        app.description(command_description(command))->footer(example_section(command));
        app.prefix_command(!command.subcommands.empty());  // it stops at an unknown command
        app.preparse_callback([this, &app, &command, path](std::size_t /*words_left*/) {
            app.description(command_heading(command));
            chosen_ = &command;
            path_ = path;
        });
        for (const Flag& flag : command.flags) {
            add_flag(app, flag);
        }
        for (const Command& subcommand : command.subcommands) {
            describe(*app.add_subcommand(subcommand.name), subcommand,
                     path + " " + subcommand.name);
        }
    }

    /// Rewrites the forms that CLI11 does not know: `help COMMAND`, and SGLang's launch lines.
    std::vector<std::string> in_plain_form(std::vector<std::string> words) {
        if (words.empty()) {
            return words;
        }
        if (words.front() == "help") {
            words.front() = "-h";
        }
        const auto launcher = std::ranges::find(program_.subcommands, true, &Command::launches);
        const bool has_launcher = launcher != program_.subcommands.end();
        if (has_launcher && is_bare_launch_line(words)) {
            words.insert(words.begin(), launcher->name);
        }

        if (std::ranges::count(words, "--help") + std::ranges::count(words, "-h") > 0) {
            // Help comes even if a flag is wrong.
            std::erase_if(words, [](const std::string& word) { return word.starts_with('-'); });
            words.emplace_back("--help");
        } else if (has_launcher && words.front() == launcher->name) {
            path_ += " " + launcher->name;
            words = expand_launch_line(launcher->flags, {words.begin() + 1, words.end()});
            words.insert(words.begin(), launcher->name);
        }
        return words;
    }

    void set_flags(const std::vector<std::string>& words) {
        try {
            app_.parse(std::vector(words.rbegin(), words.rend()));  // it takes them from the back
        } catch (const CLI::ArgumentMismatch&) {
            fail("{} needs a value", words.back());
        } catch (const CLI::RequiredError&) {
            refuse_leftovers();  // a flag that is missing is often one that was mistyped
            throw;
        }
        refuse_leftovers();
    }

    void refuse_leftovers() const {
        for (const std::string& word : app_.remaining(/*recurse=*/true)) {
            if (word != "--") {
                refuse_word(*chosen_, word);
            }
        }
    }

    const Command& program_;
    CLI::App app_;
    const Command* chosen_;
    std::string path_;  // of the chosen command, such as "halfbyte eval kl"
};

}  // namespace

const Command& parse_arguments(const Command& program, std::vector<std::string> words) {
    return ArgumentParser(program).parse(std::move(words));
}

}  // namespace halfbyte
