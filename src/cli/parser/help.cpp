#include "cli/parser/help.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/terminal.h"

namespace halfbyte {
namespace {

constexpr std::size_t kNarrowestHelp = 60;
constexpr std::size_t kWidestHelp = 110;

std::size_t help_width() {
    static const std::size_t width =
        std::clamp(terminal_columns(stdout), kNarrowestHelp, kWidestHelp);
    return width;
}

std::string wrap_pieces(const std::vector<std::string>& pieces, const std::string& line_break,
                        std::size_t width) {
    std::string text;
    for (const std::string& piece : pieces) {
        const std::size_t column = text.size() - (text.rfind('\n') + 1);
        if (!text.empty()) {
            text += column + 1 + piece.size() > width ? line_break : " ";
        }
        text += piece;
    }
    return text;
}

bool has_too_many_choices(const Flag& flag) {
    return flag.names.size() + flag.value_name.size() + 3 > help_width();
}

}  // namespace

std::string command_description(const Command& command) {
    return wrap_pieces(split_list(command.summary, ' '), "\n", help_width() - kHelpColumn);
}

std::string command_heading(const Command& command) {
    return wrap_pieces(split_list(command.summary + ".", ' '), "\n", help_width()) + "\n";
}

/// It breaks only before a flag, and so that it can be pasted.
std::string example_section(const Command& command) {
    std::vector<std::string> pieces;
    for (const std::string& word : split_list(command.example, ' ')) {
        if (pieces.empty() || word.starts_with("--")) {
            pieces.push_back(word);
        } else {
            pieces.back() += " " + word;
        }
    }
    return "Example:\n  " + wrap_pieces(pieces, " \\\n    ", help_width() - 4);
}

std::string flag_description(const Flag& flag) {
    std::string text = flag.help;
    if (has_too_many_choices(flag)) {
        text = fmt::format("{}. {}", fmt::join(split_list(flag.value_name, '|'), ", "), text);
    }
    std::vector<std::string> pieces = split_list(text, ' ');
    if (!flag.default_value.empty()) {
        pieces.back() += ".";
        pieces.push_back("Default: " + flag.default_value);
    }
    return wrap_pieces(pieces, "\n", help_width() - kHelpColumn);
}

std::string value_name_shown(const Flag& flag) {
    return has_too_many_choices(flag) ? "NAME" : flag.value_name;
}

}  // namespace halfbyte
