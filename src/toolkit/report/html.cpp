#include <fmt/core.h>

#include <algorithm>

#include "toolkit/report/formats.h"
#include "toolkit/report/svg.h"

namespace halfbyte::report {
namespace {

constexpr std::string_view kStyleSheet = R"(
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --soft: #59636e; --rule: #dde2e8;
  --panel: #f6f8fa; --mark: #e6f0fd; --alarm: #b42318; --caution: #b57c00; }
.c0 { --c: #1463d6; } .c1 { --c: #c8570b; } .c2 { --c: #12805c; }
.c3 { --c: #8a4fd3; } .c4 { --c: #c2368a; } .c5 { --c: #66707b; }
@media (prefers-color-scheme: dark) {
  :root { --page: #11151a; --ink: #e4e9ef; --soft: #9ba6b2; --rule: #303842; --panel: #191f26;
    --mark: #182b45; --alarm: #ff8b80; }
  .c0 { --c: #62a6ff; } .c1 { --c: #ffa057; } .c2 { --c: #48cf9f; }
  .c3 { --c: #bd96f5; } .c4 { --c: #f581c4; } .c5 { --c: #aab4bf; }
}
body { max-width: 1160px; margin: 0 auto; padding: 20px 24px 48px; background: var(--page);
  color: var(--ink); font: 14px/1.5 system-ui, Helvetica, Arial, sans-serif; overflow-wrap: anywhere; }
h1 { font-size: 24px; margin: 0 0 14px; }
h2 { font-size: 17px; margin: 26px 0 8px; }
p { margin: 6px 0; color: var(--soft); }
.card { margin: 10px 0; padding: 12px 16px; border-left: 4px solid var(--c); border-radius: 6px;
  background: var(--panel); }
.card span { margin-left: 8px; color: var(--soft); }
.card dl { display: flex; flex-wrap: wrap; gap: 8px 48px; margin: 6px 0 0; }
.card dt { font-size: 24px; font-weight: 600; line-height: 1.25; }
.card dd { margin: 0; color: var(--soft); font-size: 13px; }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(340px, 100%), 1fr));
  gap: 14px; }
figure { margin: 0; padding: 10px 12px 6px; border: 1px solid var(--rule); border-radius: 6px;
  break-inside: avoid; }
figcaption { font-weight: 600; }
.key { display: inline-block; margin-right: 12px; color: var(--c); font-size: 12px; }
svg { display: block; width: 100%; }
svg text { fill: var(--soft); font-size: 11.5px; }
svg .middle { text-anchor: middle; } svg .end { text-anchor: end; }
svg .grid { stroke: var(--rule); }
svg line.bound { stroke: var(--alarm); stroke-dasharray: 5 4; } svg text.bound { fill: var(--alarm); }
svg polyline, svg .ring, svg .range { fill: none; stroke: var(--c); stroke-width: 1.8; }
svg .dot { fill: var(--c); }
svg .hollow { fill: var(--page); stroke: var(--c); stroke-width: 1.5; }
svg .flag { fill: var(--c); font-weight: 600; stroke: var(--page); stroke-width: 3; paint-order: stroke; }
.table { margin: 10px 0; overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums;
  overflow-wrap: normal; }
th, td { padding: 4px 8px; border-bottom: 1px solid var(--rule); text-align: left; }
th { color: var(--soft); font-size: 12.5px; font-weight: 600; vertical-align: bottom; }
.number { text-align: right; } td.number { white-space: nowrap; }
tr.marked { background: var(--mark); font-weight: 600; }
ul { margin: 8px 0; padding: 2px 0 2px 12px; border-left: 3px solid var(--caution); list-style: none;
  color: var(--soft); font-size: 13px; }
summary { margin: 6px 0; cursor: pointer; }
pre { padding: 8px 12px; border-radius: 6px; background: var(--panel); white-space: pre-wrap; }
)";

bool holds_numbers(const Table& table, std::size_t column) {
    const auto starts_as_number = [&](const std::vector<std::string>& row) {
        return row[column].find_first_of("0123456789+-") == 0 || row[column] == "inf";
    };
    return std::all_of(table.rows.begin() + 1, table.rows.end(), starts_as_number);
}

std::string html_of(const Paragraph& paragraph) {
    return fmt::format("<p>{}</p>\n", html_text(paragraph.text));
}

std::string html_of(const Warnings& warnings) {
    std::string items;
    for (const std::string& line : warnings.lines) {
        items += fmt::format("<li>{}</li>\n", html_text(line));
    }
    return fmt::format("<ul aria-label=\"Warnings\">\n{}</ul>\n", items);
}

std::string html_of(const ShellCommand& command) {
    return fmt::format("<pre>{}</pre>\n", html_text(command.text));
}

std::string html_of(const ToolOutput& output) {
    return fmt::format("<details><summary>{}</summary><pre>{}</pre></details>\n",
                       html_text(output.title), escape_lines(output.text, html_text));
}

std::string html_of(const Table& table) {
    std::string html;
    for (std::size_t row = 0; row < table.rows.size(); ++row) {
        html += row == table.marked ? R"(<tr class="marked">)" : "<tr>";
        for (std::size_t column = 0; column < table.rows[row].size(); ++column) {
            html += fmt::format("<{0}{1}>{2}</{0}>", row == 0 ? "th" : "td",
                                holds_numbers(table, column) ? R"( class="number")" : "",
                                html_text(table.rows[row][column]));
        }
        html += "</tr>\n";
    }
    return fmt::format("<div class=\"table\"><table>\n{}</table></div>\n", html);
}

std::string html_of(const Charts& charts) {
    std::string html;
    for (const auto& chart : charts.charts) {
        html += std::visit([](const auto& content) { return to_figure(content); }, chart);
    }
    return fmt::format("<div class=\"charts\">\n{}</div>\n", html);
}

std::string html_of(const Card& card) {
    std::string figures;
    for (const auto& [value, meaning] : card.figures) {
        figures +=
            fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", html_text(value), html_text(meaning));
    }
    return fmt::format("<div class=\"card {}\"><b>{}</b> <span>{}</span><dl>{}</dl></div>\n",
                       color_class(card.color), html_text(card.title), html_text(card.subtitle),
                       figures);
}

}  // namespace

std::string to_html(const Document& document) {
    std::string body;
    for (const Card& card : document.cards) {
        body += html_of(card);
    }
    for (const Section& section : document.sections) {
        body += fmt::format("<h2>{}</h2>\n", html_text(section.title));
        for (const Block& block : section.blocks) {
            body += std::visit([](const auto& content) { return html_of(content); }, block);
        }
    }
    return fmt::format(R"(<!doctype html>
{0}
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{1}</title>
<style>{2}</style>
</head>
<body>
<h1>{1}</h1>
{3}</body>
</html>
)",
                       kReportMark, html_text(document.title), kStyleSheet, body);
}

}  // namespace halfbyte::report
