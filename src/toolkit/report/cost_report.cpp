#include "toolkit/report/cost_report.h"

#include <nlohmann/json.hpp>

#include "base/json_fields.h"
#include "base/result_file.h"

namespace halfbyte::report {
namespace {

std::vector<System> with_price(std::vector<System> systems) {
    std::erase_if(systems, [](const System& system) { return !system.pricing; });
    return systems;
}

double usd_per_million(const System& system) {
    return system.usd_per_million(system.output_throughput);
}

/// The price of `system`'s GPU-hour at which it would cost the same as `other`.
double break_even(const System& system, const System& other) {
    return system.pricing->rental.break_even_price(system.output_throughput,
                                                   usd_per_million(other));
}

std::string compare_costs(const System& first, const System& other) {
    const bool first_wins = usd_per_million(first) <= usd_per_million(other);
    const System& cheaper = first_wins ? first : other;
    const System& dearer = first_wins ? other : first;
    return fmt::format(
        "Tokens from {0} cost {2:.2f} times those from {1}{5}. The two break even if a GPU-hour of "
        "{0} costs ${3}, or if one of {1} costs ${4}.",
        dearer.name, cheaper.name, usd_per_million(dearer) / usd_per_million(cheaper),
        format_figure(break_even(dearer, cheaper)), format_figure(break_even(cheaper, dearer)),
        first.simulated || other.simulated ? ", by simulation" : "");
}

std::string describe_speed(const System& system) {
    std::string text = system.basis;
    if (system.prompts) {
        text += ", on " + system.prompts->describe();
    }
    if (system.accept_length) {
        text += fmt::format(", with an accept length of {:.2f}", *system.accept_length);
    }
    return text;
}

void warn_of_unequal_terms(const System& first, const System& other,
                           std::vector<std::string>& warnings) {
    const auto check = [&](std::string_view what, const std::string& one, const std::string& two) {
        if (one != two && !one.empty() && !two.empty()) {
            warnings.push_back(fmt::format("{} and {} differ in their {}: {}, against {}",
                                           first.name, other.name, what, one, two));
        }
    };
    check("workload", first.workload, other.workload);
    check("prompts", first.describe_prompts(), other.describe_prompts());
    if (first.ramp && other.ramp) {
        check("bound", first.ramp->bound.describe(), other.ramp->bound.describe());
    }
    const auto kind = [](const System& system) {
        return system.pricing->date.empty() ? "a given one" : "a built-in cost of owning";
    };
    check("kind of price", kind(first), kind(other));
}

Json cost_json(const System& system) {
    const auto if_known = [](bool known, Json value) { return known ? std::move(value) : Json(); };
    const Pricing& pricing = *system.pricing;
    const bool has_requests = system.request_throughput > 0;

    Json json;
    json["name"] = system.name;
    json["model"] = if_known(!system.model.empty(), system.model);
    json["workload"] = if_known(!system.workload.empty(), system.workload);
    if (system.prompts) {
        system.prompts->write(json);
        json["accept_length"] = or_null(system.accept_length);
    }
    json["hardware"] = if_known(!system.hardware.empty(), system.hardware);
    json["gpus"] = pricing.rental.gpus;
    json["price_per_gpu_hour"] = pricing.rental.usd_per_gpu_hour;
    json["price_source"] = pricing.source;
    json["price_date"] = if_known(!pricing.date.empty(), pricing.date);
    json["utilization"] = pricing.rental.utilization;
    json["simulated"] = system.simulated;
    json["basis"] = system.basis;
    json["output_throughput"] = system.output_throughput;
    json["request_throughput"] = if_known(has_requests, system.request_throughput);
    json["usd_per_million_output_tokens"] = usd_per_million(system);
    json["usd_per_request"] =
        if_known(has_requests, pricing.rental.usd_each(system.request_throughput));
    json["priced_despite"] = if_known(!system.doubt.empty(), system.doubt);
    json["warnings"] = system.warnings;
    return json;
}

}  // namespace

std::string describe_hardware(const System& system) {
    if (!system.gpus) {
        return system.hardware;
    }
    if (system.hardware.empty()) {
        return fmt::format("{} GPU{}", *system.gpus, system.gpus == 1 ? "" : "s");
    }
    return fmt::format("{} x {}", *system.gpus, system.hardware);
}

TextTable cost_table(const std::vector<System>& systems) {
    TextTable table = {{"System", "Hardware", "$ a GPU-hour", "Utilization", "Output tok/s",
                        "$ a million output tokens", "$ a request"}};
    for (const System& system : with_price(systems)) {
        const Rental& rental = system.pricing->rental;
        table.push_back({
            system.name + (system.simulated ? " (simulated)" : ""),
            describe_hardware(system),
            format_figure(rental.usd_per_gpu_hour),
            fmt::format("{:.3g}%", 100 * rental.utilization),
            format_figure(system.output_throughput),
            format_figure(usd_per_million(system)),
            system.request_throughput > 0
                ? format_figure(rental.usd_each(system.request_throughput))
                : "-",
        });
    }
    return table;
}

std::vector<std::string> cost_notes(const std::vector<System>& systems) {
    const std::vector<System> priced = with_price(systems);
    std::vector<std::string> notes;
    for (std::size_t i = 1; i < priced.size(); ++i) {
        notes.push_back(compare_costs(priced.front(), priced[i]));
    }
    for (const System& system : priced) {
        const Pricing& pricing = *system.pricing;
        notes.push_back(fmt::format(
            "{}: the speed is {}. The price is {}.", system.name, describe_speed(system),
            pricing.date.empty() ? "as " + pricing.source
                                 : fmt::format("from {} ({})", pricing.source, pricing.date)));
    }
    return notes;
}

std::vector<std::string> cost_warnings(const std::vector<System>& systems) {
    const std::vector<System> priced = with_price(systems);
    std::vector<std::string> warnings;
    for (const System& system : priced) {
        for (const std::string& warning : system.warnings) {
            warnings.push_back(fmt::format("{}: {}", system.name, warning));
        }
        if (!system.doubt.empty()) {
            warnings.push_back(
                fmt::format("{}: It is priced on request, though {}", system.name, system.doubt));
        }
        warn_of_unequal_terms(priced.front(), system, warnings);
    }
    return warnings;
}

void write_costs(const std::filesystem::path& path, const std::vector<System>& systems) {
    const std::vector<System> priced = with_price(systems);
    const System& first = priced.front();

    Json json = new_result(kCostFormat);
    json["usd_per_million_output_tokens"] = usd_per_million(first);
    json["usd_per_request"] = cost_json(first)["usd_per_request"];
    for (const System& system : priced) {
        Json entry = cost_json(system);
        if (&system != &first) {
            entry["ratio_to_first"] = usd_per_million(system) / usd_per_million(first);
            entry["break_even_price_per_gpu_hour"] = break_even(system, first);
        }
        json["systems"].push_back(std::move(entry));
    }
    json["warnings"] = cost_warnings(systems);
    write_json_file(path, json);
}

}  // namespace halfbyte::report
