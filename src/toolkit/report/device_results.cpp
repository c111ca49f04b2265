#include "toolkit/report/device_results.h"

#include <algorithm>

#include "base/json_fields.h"
#include "base/result_file.h"
#include "toolkit/report/cells.h"

namespace halfbyte::report {
namespace {

/// The last run of each part, in the order in which they first ran.
std::vector<Json> latest_runs(const Json& kit) {
    std::vector<Json> parts;
    for (const Json& run : field<std::vector<Json>>(kit, "parts")) {
        const auto earlier = std::ranges::find_if(
            parts, [&](const Json& part) { return member(part, "name") == member(run, "name"); });
        (earlier == parts.end() ? parts.emplace_back() : *earlier) = run;
    }
    return parts;
}

/// Null if PyTorch has not run.
Json peers_among(const std::vector<Json>& parts) {
    for (const Json& part : parts) {
        for (const Json& result : field<std::vector<Json>>(part, "results")) {
            if (is_result(result, kPeersFormat)) {
                return result;
            }
        }
    }
    return {};
}

std::string outcome_of(const Json& part) {
    return words_at(part, "status");
}

bool went_wrong(const Json& part) {
    return outcome_of(part) != "passed" && outcome_of(part) != "skipped";
}

std::string describe_kit_host(const Json& host) {
    const auto text = [&](const char* name) { return text_at(host, name); };
    return fmt::format(
        "Host {}: {} GPU(s), {} cores ({}), Linux {}, glibc {}. Driver: {}. halfbyte {}.",
        text("name"), field<int>(host, "gpus"), field<int>(host, "cores"), text("cpu"),
        text("kernel"), text("glibc"), text("driver"), text("halfbyte"));
}

Card kit_card(const std::string& device, const std::string& name, const std::vector<Json>& parts) {
    const auto count = [&](const char* outcome) {
        return std::to_string(std::ranges::count(parts, outcome, outcome_of));
    };
    return {.title = device,
            .subtitle = name,
            .figures = {{count("passed"), "parts passed"},
                        {std::to_string(std::ranges::count_if(parts, went_wrong)), "failed"},
                        {count("skipped"), "skipped"}}};
}

Section kit_overview(const Json& kit, const std::string& device, const std::vector<Json>& parts) {
    Table table = {{{"Part", "Outcome", "Seconds", "Date", "Why"}}};
    std::vector<std::string> hosts;
    for (const Json& part : parts) {
        table.rows.push_back({text_at(part, "name"), outcome_of(part),
                              std::to_string(field<int>(part, "seconds")), text_at(part, "date"),
                              text_at(part, "reason")});
        if (const std::string host = describe_kit_host(field<Json>(part, "host"));
            std::ranges::count(hosts, host) == 0) {
            hosts.push_back(host);
        }
    }
    if (hosts.empty()) {
        hosts.push_back(describe_kit_host(field<Json>(kit, "host")));
    }

    Section section = {"The GPU kit on " + device};
    for (std::string& host : hosts) {
        section.blocks.emplace_back(Paragraph{std::move(host)});
    }
    section.blocks.emplace_back(std::move(table));
    return section;
}

void add_checks(const Json& result, Section& section) {
    Table table = {{{"Check", "Verdict", "Detail"}}};
    for (const Json& check : field<std::vector<Json>>(result, "checks")) {
        table.rows.push_back(
            {text_at(check, "name"), text_at(check, "verdict"), text_at(check, "detail")});
    }
    section.blocks.emplace_back(Paragraph{text_at(result, "subject")});
    section.blocks.emplace_back(std::move(table));
}

/// False if it is none that a part leaves.
bool add_blocks(const Json& result, const Json& peers, Section& section) {
    if (is_result(result, kSelftestFormat)) {
        add_selftest(result, peers, section);
    } else if (is_result(result, kProfileFormat)) {
        add_profile(result, section);
    } else if (is_result(result, kChecksFormat)) {
        add_checks(result, section);
    } else if (is_result(result, kPeersFormat)) {
        add_peers(result, section);
    } else {
        return false;
    }
    return true;
}

Section part_section(const Json& part, const Json& peers) {
    const std::string name = text_at(part, "name");
    const auto results = field<std::vector<Json>>(part, "results");
    Section section = {fmt::format("Part {}: {}", name, outcome_of(part))};
    for (const Json& result : results) {
        if (!add_blocks(result, name == "kernels" ? peers : Json(), section)) {
            fail("the part {} has a result of an unknown format", name);
        }
    }

    const Json texts = field<Json>(part, "texts");
    for (const auto& text : texts.items()) {
        section.blocks.emplace_back(ToolOutput{text.key(), field<std::string>(texts, text.key())});
    }
    const std::string log = text_at(part, "log");
    const bool has_only_log = outcome_of(part) == "passed" && section.blocks.empty();
    if (!log.empty() && (went_wrong(part) || has_only_log)) {
        section.blocks.emplace_back(ToolOutput{"Its log", log});
    }
    return section;
}

void add_kit(const Json& kit, const std::string& name, Document& document) {
    const Json device = field<Json>(kit, "device");
    const std::string title =
        text_at(device, "name") + (field<bool>(device, "emulated") ? " (emulated)" : "");
    const std::vector<Json> parts = latest_runs(kit);
    const Json peers = peers_among(parts);

    document.cards.push_back(kit_card(title, name, parts));
    document.sections.push_back(kit_overview(kit, title, parts));
    for (const Json& part : parts) {
        document.sections.push_back(part_section(part, peers));
    }
}

}  // namespace

bool add_device_result(const Json& json, const std::string& name, Document& document) {
    if (is_result(json, kGpuKitFormat)) {
        add_kit(json, name, document);
        return true;
    }
    Section section = {name};
    if (!add_blocks(json, Json(), section)) {
        return false;
    }
    document.sections.push_back(std::move(section));
    return true;
}

}  // namespace halfbyte::report
