#pragma once

// A report as plain data. Every string is text, which each format escapes in its own way.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "toolkit/common/text_table.h"
#include "toolkit/eval/estimate.h"

namespace halfbyte::report {

struct Paragraph {
    std::string text;
};

struct Warnings {
    std::vector<std::string> lines;
};

struct ShellCommand {
    std::string text;
};

/// Lines as a program printed them. A page folds them away.
struct ToolOutput {
    std::string title;
    std::string text;
};

struct Table {
    TextTable rows;                     // the heading first
    std::optional<std::size_t> marked;  // an index of `rows`
};

/// A system's few figures that matter most.
struct Card {
    std::string title;
    std::string subtitle;
    int color = 0;
    std::vector<std::pair<std::string, std::string>> figures;  // a value and what it is
};

struct Mark {
    double x = 0;
    double y = 0;
    std::string note;  // shown under the pointer
    std::string flag;  // drawn beside the one mark that matters, such as "knee"
};

struct Series {
    std::string name;
    int color = 0;
    bool simulated = false;  // then its marks are hollow, and not joined
    std::vector<Mark> marks;
};

struct Plot {
    std::string title;
    std::string x_label;
    std::string y_label;
    std::vector<Series> series;
    std::optional<double> x_bound;
    std::optional<double> y_bound;
};

struct Intervals {
    std::string title;
    std::string label;
    std::vector<std::pair<std::string, eval::Estimate>> rows;
    std::optional<double> margin;  // a line that the intervals should stay to the right of
};

/// They stand side by side, and show only what the tables also hold.
struct Charts {
    std::vector<std::variant<Plot, Intervals>> charts;
};

using Block = std::variant<Paragraph, Warnings, ShellCommand, ToolOutput, Table, Charts>;

struct Section {
    std::string title;
    std::vector<Block> blocks;

    // These two add nothing that would be empty.

    void add_table(Table table) {
        if (table.rows.size() > 1) {
            blocks.emplace_back(std::move(table));
        }
    }

    void add_warnings(std::vector<std::string> lines) {
        if (!lines.empty()) {
            blocks.emplace_back(Warnings{std::move(lines)});
        }
    }
};

struct Document {
    std::string title;
    std::vector<Card> cards;
    std::vector<Section> sections;
};

}  // namespace halfbyte::report
