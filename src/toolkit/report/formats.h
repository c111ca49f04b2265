#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "toolkit/report/document.h"

namespace halfbyte::report {

/// In a page or in Markdown, it tells a later run that the file may be replaced.
constexpr std::string_view kReportMark = "<!-- halfbyte-report 1 -->";

/// With a space for each control character.
std::string on_one_line(std::string text);

/// Applies `escape` to each line, so that the line breaks stay.
std::string escape_lines(const std::string& text, std::string (*escape)(std::string));

/// One page, with no script and nothing to fetch.
std::string to_html(const Document& document);

/// Without the charts.
std::string to_markdown(const Document& document);

/// As .html, .md or else JSON, by the name's ending. It replaces no file but an earlier report.
void write_report(const std::filesystem::path& path, const Document& document);

}  // namespace halfbyte::report
