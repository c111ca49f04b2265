#include "toolkit/report/formats.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "base/files.h"
#include "base/output_file.h"
#include "base/result_file.h"
#include "base/strings.h"

namespace halfbyte::report {
namespace {

Json section_json(const Section& section) {
    Json json = {{"title", section.title}};
    for (const char* list : {"tables", "notes", "warnings"}) {
        json[list] = Json::array();
    }
    for (const Block& block : section.blocks) {
        if (const auto* table = std::get_if<Table>(&block)) {
            json["tables"].push_back(table->rows);
        } else if (const auto* paragraph = std::get_if<Paragraph>(&block)) {
            json["notes"].push_back(paragraph->text);
        } else if (const auto* command = std::get_if<ShellCommand>(&block)) {
            json["notes"].push_back(command->text);
        } else if (const auto* output = std::get_if<ToolOutput>(&block)) {
            json["notes"].push_back(output->title + ":\n" + output->text);
        } else if (const auto* warnings = std::get_if<Warnings>(&block)) {
            std::ranges::copy(warnings->lines, std::back_inserter(json["warnings"]));
        }
    }
    return json;
}

Json document_json(const Document& document) {
    Json json = new_result(kReportFormat);
    json["title"] = document.title;
    json["sections"] = Json::array();
    for (const Section& section : document.sections) {
        if (Json entry = section_json(section);
            !entry["tables"].empty() || !entry["notes"].empty()) {
            json["sections"].push_back(std::move(entry));
        }
    }
    return json;
}

void write_text_report(const std::filesystem::path& path, std::string_view text) {
    const bool replaceable =
        std::filesystem::is_regular_file(path) &&
        (std::filesystem::is_empty(path) ||
         read_file(path).substr(0, 100).find(kReportMark) != std::string::npos);
    if (!replaceable && std::filesystem::exists(path)) {
        fail("{}: exists, and is not a report; choose another --output-file", path.string());
    }
    check_writable(path);
    write_output_file(path, text);
}

}  // namespace

std::string on_one_line(std::string text) {
    std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' '; }, ' ');
    return text;
}

std::string escape_lines(const std::string& text, std::string (*escape)(std::string)) {
    std::string escaped;
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
        escaped += escape(line) + "\n";
    }
    return escaped;
}

void write_report(const std::filesystem::path& path, const Document& document) {
    const std::string ending = ascii_lower_case(path.extension().string());
    if (is_among(ending, {".html", ".htm"})) {
        write_text_report(path, to_html(document));
    } else if (is_among(ending, {".md", ".markdown"})) {
        write_text_report(path, fmt::format("{}\n{}", kReportMark, to_markdown(document)));
    } else {
        check_result_path(path, kReportFormat);
        write_json_file(path, document_json(document));
    }
}

}  // namespace halfbyte::report
