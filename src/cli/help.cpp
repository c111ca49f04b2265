#include "cli/help.h"

#include <algorithm>

namespace halfbyte {
namespace {

constexpr std::size_t kNarrowestHelp = 60;
constexpr std::size_t kWidestHelp = 110;
constexpr std::size_t kCommandColumn = 12;
constexpr std::size_t kFlagColumn = 32;

/// `start` and then the pieces, in lines that are joined by `line_break`.
std::string fill_lines(std::string start, const std::vector<std::string>& pieces,
                       const std::string& line_break, std::size_t width) {
    std::string text = std::move(start);
    for (const std::string& piece : pieces) {
        const std::size_t column = text.size() - (text.rfind('\n') + 1);
        if (&piece != &pieces.front()) {
            text += column + 1 + piece.size() > width ? line_break : " ";
        }
        text += piece;
    }
    return text + "\n";
}

/// A term, and from `column` on what it means.
std::string help_entry(const std::string& term, const std::vector<std::string>& meaning,
                       std::size_t column, std::size_t width) {
    const std::string line_break = "\n" + std::string(column, ' ');
    std::string start = "  " + term;
    start += start.size() + 2 > column ? line_break : std::string(column - start.size(), ' ');
    return fill_lines(start, meaning, line_break, width);
}

std::string with_separator(const std::string& list, char old, const std::string& separator) {
    std::string text;
    for (const std::string& item : split_list(list, old)) {
        text += (text.empty() ? "" : separator) + item;
    }
    return text;
}

std::string flag_entry(const Flag& flag, std::size_t width) {
    std::string term = with_separator(flag.names, ',', ", ");
    std::string meaning = flag.help;
    if (term.size() + flag.value_name.size() + 3 > width) {
        term += " NAME";
        meaning = fmt::format("{}. {}", with_separator(flag.value_name, '|', ", "), meaning);
    } else if (!flag.value_name.empty() && !flag.is_positional()) {
        term += " " + flag.value_name;
    }

    std::vector<std::string> pieces = split_list(meaning, ' ');
    if (!flag.default_value.empty()) {
        pieces.back() += ".";
        pieces.push_back("Default: " + flag.default_value);
    }
    return help_entry(term, pieces, kFlagColumn, width);
}

std::string flag_sections(const Flags& flags, std::size_t width) {
    std::vector<std::string> headings;
    for (const Flag& flag : flags) {
        if (!flag.group.empty() && std::ranges::count(headings, flag.group) == 0) {
            headings.push_back(flag.group);
        }
    }

    std::string text;
    for (const std::string& heading : headings) {
        text += fmt::format("\n{}:\n", heading);
        for (const Flag& flag : flags) {
            text += flag.group == heading ? flag_entry(flag, width) : "";
        }
    }
    return text;
}

std::string usage_lines(const Command& command, const std::string& path, std::size_t width) {
    std::vector<std::string> pieces = {path};
    if (!command.subcommands.empty()) {
        pieces.emplace_back("COMMAND");
    }
    for (const Flag& flag : command.flags) {
        if (flag.is_positional()) {
            const std::string name = flag.name() + (flag.repeats ? "..." : "");
            pieces.push_back(flag.required ? name : "[" + name + "]");
        } else if (flag.required) {
            pieces.push_back(flag.name() + " " + flag.value_name);
        }
    }
    pieces.emplace_back("[FLAGS]");
    if (path == command.name) {
        pieces.push_back(fmt::format("| {} --version", path));
    }
    return fill_lines("Usage: ", pieces, "\n         ", width);
}

/// It breaks only before a flag, and so that it can be pasted.
std::string example_lines(const std::string& example, std::size_t width) {
    std::vector<std::string> pieces;
    for (const std::string& word : split_list(example, ' ')) {
        if (pieces.empty() || word.starts_with("--")) {
            pieces.push_back(word);
        } else {
            pieces.back() += " " + word;
        }
    }
    return fill_lines("\nExample:\n  ", pieces, " \\\n    ", width - 2);
}

}  // namespace

std::string help_text(const Command& command, const std::string& path, std::size_t columns) {
    const std::size_t width = std::clamp(columns, kNarrowestHelp, kWidestHelp);
    std::string text = fill_lines("", split_list(command.summary + ".", ' '), "\n", width);
    text += "\n" + usage_lines(command, path, width) + flag_sections(command.flags, width);

    if (!command.subcommands.empty()) {
        text += "\nCommands, each with a --help of its own:\n";
    }
    for (const Command& subcommand : command.subcommands) {
        text +=
            help_entry(subcommand.name, split_list(subcommand.summary, ' '), kCommandColumn, width);
    }
    return text + example_lines(command.example, width);
}

}  // namespace halfbyte
