#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include "toolkit/report/formats.h"

namespace halfbyte::report {
namespace {

std::string markdown_text(const std::string& text) {
    std::string escaped;
    for (const char letter : on_one_line(text)) {
        if (std::string_view("\\`*_[]|#~").find(letter) != std::string_view::npos) {
            escaped += '\\';
        }
        escaped += letter;
    }
    return absl::StrReplaceAll(escaped, {{"<", "&lt;"}, {">", "&gt;"}, {"&", "&amp;"}});
}

std::string markdown_of(const Paragraph& paragraph) {
    return markdown_text(paragraph.text) + "\n\n";
}

std::string markdown_of(const Warnings& warnings) {
    std::string text;
    for (const std::string& line : warnings.lines) {
        text += fmt::format("- Warning: {}\n", markdown_text(line));
    }
    return text + "\n";
}

std::string markdown_of(const ShellCommand& command) {
    return fmt::format("```sh\n$ {}\n```\n\n", on_one_line(command.text));
}

std::string markdown_of(const ToolOutput& output) {
    // Only a fence that is as long can end the block.
    std::string fence = "```";
    while (output.text.find(fence) != std::string::npos) {
        fence += fence;
    }
    return fmt::format("{0}:\n\n{1}\n{2}{1}\n\n", markdown_text(output.title), fence,
                       escape_lines(output.text, on_one_line));
}

std::string markdown_of(const Table& table) {
    std::string text;
    for (std::size_t row = 0; row < table.rows.size(); ++row) {
        std::string rule;
        for (const std::string& cell : table.rows[row]) {
            const bool bold = row == table.marked && !cell.empty();
            text += fmt::format("| {0}{1}{0} ", bold ? "**" : "", markdown_text(cell));
            rule += "|---";
        }
        text += row == 0 ? "|\n" + rule + "|\n" : "|\n";
    }
    return text + "\n";
}

std::string markdown_of(const Charts& /*charts*/) {
    return "";
}

}  // namespace

std::string to_markdown(const Document& document) {
    std::string text = fmt::format("# {}\n\n", markdown_text(document.title));
    for (const Card& card : document.cards) {
        text += fmt::format("- **{}**", markdown_text(card.title));
        const char* separator = ":";
        for (const auto& [value, meaning] : card.figures) {
            text +=
                fmt::format("{} {} {}", separator, markdown_text(value), markdown_text(meaning));
            separator = ";";
        }
        text += &card == &document.cards.back() ? "\n\n" : "\n";
    }
    for (const Section& section : document.sections) {
        std::string body;
        for (const Block& block : section.blocks) {
            body += std::visit([](const auto& content) { return markdown_of(content); }, block);
        }
        if (!body.empty()) {
            text += fmt::format("## {}\n\n{}", markdown_text(section.title), body);
        }
    }
    text.pop_back();
    return text;
}

}  // namespace halfbyte::report
