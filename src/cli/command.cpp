#include "cli/command.h"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <cstdio>

#include "cli/launch_line.h"

namespace halfbyte {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongArguments = 2;

void set_flag(const Flag& flag, const std::string& value) {
    try {
        flag.set(value);
    } catch (const Error& error) {
        throw CLI::ValidationError(flag.names.substr(0, flag.names.find(',')), error.what());
    }
}

void add_flag(CLI::App& app, const Flag& flag) {
    if (flag.value_name.empty()) {
        app.add_flag_callback(
               flag.names, [&flag] { set_flag(flag, ""); }, flag.help)
            ->group(flag.group);
        return;
    }
    if (flag.repeats && !flag.names.starts_with('-')) {
        const auto set_all = [&flag](const std::vector<std::string>& values) {
            std::ranges::for_each(values, flag.set);
        };
        app.add_option_function<std::vector<std::string>>(flag.names, set_all, flag.help)
            ->type_name(flag.value_name)
            ->required(flag.required);
        return;
    }
    const auto set = [&flag](const CLI::results_t& values) {
        set_flag(flag, values.back());
        return true;
    };
    app.add_option(flag.names, set, flag.help)
        ->type_name(flag.value_name)
        ->default_str(flag.default_value)
        ->required(flag.required)
        ->trigger_on_parse(flag.repeats)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
        ->group(flag.group);
}

void describe(CLI::App& app, const Command& command, const Command*& chosen) {
    app.footer("Example:\n  " + command.example);
    for (const Flag& flag : command.flags) {
        add_flag(app, flag);
    }
    for (const Command& subcommand : command.subcommands) {
        describe(*app.add_subcommand(subcommand.name, subcommand.summary), subcommand, chosen);
    }
    if (command.run) {
        app.callback([&] { chosen = &command; });
    }
    app.require_subcommand(0, 1);
}

std::vector<std::string> plain_arguments(const Command& program, std::vector<std::string> words) {
    const auto launcher = std::ranges::find(program.subcommands, true, &Command::launches);
    if (words.empty() || launcher == program.subcommands.end()) {
        return words;
    }
    if (words.front() == launcher->name) {
        words.erase(words.begin());
    } else if (!words.front().starts_with("--") ||
               is_among(words.front(), {"--help", "--version"})) {
        return words;
    }
    words = expand_launch_line(launcher->flags, words);
    words.insert(words.begin(), launcher->name);
    return words;
}

}  // namespace

int run_command_line(const Command& program, int argc, char** argv) {
    const Command* chosen = nullptr;
    CLI::App app(program.summary, program.name);
    app.set_version_flag("--version", program.name + " " HALFBYTE_VERSION);
    app.get_formatter()->column_width(40);
    describe(app, program, chosen);

    try {
        const std::vector<std::string> words = plain_arguments(program, {argv + 1, argv + argc});
        app.parse(std::vector(words.rbegin(), words.rend()));  // CLI11 takes them from the back
    } catch (const Error& error) {
        fmt::print(stderr, "{}\nRun with --help for more information.\n", error.what());
        return kWrongArguments;
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : kWrongArguments;
    }
    if (chosen == nullptr) {
        std::fputs(app.help().c_str(), stderr);
        return kWrongArguments;
    }

    try {
        chosen->run();
    } catch (const ExitStatus& finding) {
        return finding.status;
    } catch (const std::exception& error) {
        fmt::print(stderr, "{}: error: {}\n", program.name, error.what());
        return kFailed;
    }
    return 0;
}

}  // namespace halfbyte
