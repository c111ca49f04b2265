#include "toolkit/plan/forecast_report.h"

#include <algorithm>

#include "base/format_bytes.h"
#include "base/json_fields.h"
#include "base/result_file.h"
#include "toolkit/common/text_table.h"
#include "toolkit/plan/deployment.h"
#include "toolkit/plan/steady_state.h"

namespace halfbyte::plan {
namespace {

constexpr const char* kEfficiencyNote =
    "The built-in efficiency factors come from other engines' published results, or are assumed. "
    "None was measured with halfbyte.";

int gpus_on_node(const Question& question) {
    return question.hardware.gpus ? std::min(question.hardware.gpus->on_node, question.gpus)
                                  : question.gpus;
}

std::string serve_line(const Forecast& forecast, const Subject& subject, const Question& question) {
    const Layout& layout = forecast.layout;
    std::string line = subject.serve_command;
    const auto add_size = [&](const char* flag, int size) {
        line += size > 1 ? fmt::format(" {} {}", flag, size) : "";
    };
    add_size("--tp", layout.tp);

    // Under a launcher all ranks would take the library's path, so each node has a server.
    const int on_node = gpus_on_node(question);
    const bool fills_nodes = layout.ranks() > on_node && layout.tp <= on_node;
    add_size("--dp", fills_nodes && !layout.dp_attention ? on_node / layout.tp : layout.dp);
    add_size("--ep-size", layout.ep);
    line += layout.dp_attention ? " --enable-dp-attention" : "";

    if (forecast.draft_depth > 0) {
        return line + fmt::format(" --speculative-num-steps {}", forecast.draft_depth);
    }
    return line + (question.uses_mtp ? " --speculative-algorithm none" : "");
}

std::optional<double> price_of(const Forecast& forecast, const Subject& subject) {
    if (!subject.rental || forecast.output_throughput <= 0) {
        return std::nullopt;
    }
    return subject.rental->usd_per_million(forecast.output_throughput);
}

std::string describe_assumptions(const Subject& subject, const Question& question) {
    const Hardware& hardware = question.hardware;
    std::string text = fmt::format(
        "Simulated: {} on {} x {}{}\nWorkload: {}\nBound: {}\nAssumed: the {} cache, and ",
        subject.model, question.gpus, hardware.name,
        hardware.source.empty() ? "" : " (" + hardware.source + ")", subject.workload,
        question.bound.any() ? question.bound.describe() : "none",
        name_of(question.sizing.cache_format));
    text += question.uses_mtp ? fmt::format("MTP with an accept length of {} at {} drafts\n",
                                            question.accept_length, Acceptance::kStatedDepth)
                              : "no speculation\n";
    if (gpus_on_node(question) < question.gpus) {
        text += fmt::format(
            "Nodes: {} GPUs each, with a server on each. A larger --tp takes a launcher, and "
            "exchanges through RCCL or NCCL at {} GB/s a GPU\n",
            gpus_on_node(question), hardware.network_bytes / 1e9);
    }
    if (const auto& rental = subject.rental) {
        text += fmt::format("Price: ${} a GPU-hour ({}), at a utilization of {}\n",
                            rental->usd_per_gpu_hour, subject.price_source, rental->utilization);
    }
    return text;
}

}  // namespace

std::string describe_forecasts(std::span<const Forecast> forecasts, const Subject& subject,
                               const Question& question) {
    TextTable table = {{"Layout", "Drafts", "Launches/pass", "Weights/rank", "KV tokens",
                        "Requests/s", "Output tok/s", "TPOT ms", "p95 TTFT s", "Alone tok/s",
                        "$/M output", "Limited by"}};
    const bool has_side_caches =
        std::ranges::any_of(forecasts, &Forecast::side_cache_bytes_per_rank);
    const auto add_side_cells = [&](std::string bytes, std::string running) {
        constexpr int kAfterWeights = 4;
        if (has_side_caches) {
            table.back().insert(table.back().begin() + kAfterWeights,
                                {std::move(bytes), std::move(running)});
        }
    };
    add_side_cells("States/rank", "Running");

    std::string misfits;
    for (const Forecast& one : forecasts) {
        if (!one.why_not.empty()) {
            misfits += fmt::format("{} does not fit: {}\n", one.layout.name(), one.why_not);
            continue;
        }
        const std::optional<double> price = price_of(one, subject);
        table.push_back({one.layout.name(), std::to_string(one.draft_depth),
                         one.launches_per_pass > 0 ? std::to_string(one.launches_per_pass) : "",
                         format_bytes(one.weight_bytes_per_rank),
                         std::to_string(one.kv_capacity_tokens), format_figure(one.request_rate),
                         format_figure(one.output_throughput), format_figure(one.median_tpot_ms),
                         format_figure(one.p95_ttft_ms / 1000),
                         format_figure(one.single_stream_speed), price ? format_figure(*price) : "",
                         one.limited_by});
        add_side_cells(format_bytes(one.side_cache_bytes_per_rank),
                       std::to_string(one.max_running));
    }

    std::string text = describe_assumptions(subject, question) + "\n";
    text += table.size() > 1 ? format_table(table) + "\n" : "";
    text += misfits.empty() ? "" : misfits + "\n";
    if (forecasts.front().output_throughput > 0) {
        text += fmt::format("To run the first:\n  {}\n",
                            serve_line(forecasts.front(), subject, question));
    } else if (table.size() > 1) {
        text += "No layout meets the bound at any rate.\n";
    }
    if (question.hardware.gpus) {
        text += fmt::format("Launches and exchanges are halfbyte's own. {}\n", kEfficiencyNote);
    }
    return text + "Every figure is simulated. `halfbyte bench` measures the real thing.\n";
}

Json forecasts_as_json(std::span<const Forecast> forecasts, const Subject& subject,
                       const Question& question) {
    Json layouts = Json::array();
    for (const Forecast& one : forecasts) {
        Json row = {{"name", one.layout.name()},
                    {"tp", one.layout.tp},
                    {"dp", one.layout.dp},
                    {"ep", one.layout.ep},
                    {"dp_attention", one.layout.dp_attention},
                    {"simulated", true},
                    {"fits", one.why_not.empty()},
                    {"why_not", one.why_not.empty() ? Json() : Json(one.why_not)}};
        if (one.weight_bytes_per_rank > 0) {
            row["weight_bytes_per_rank"] = one.weight_bytes_per_rank;
        }
        if (one.why_not.empty()) {
            row.update({{"draft_depth", one.draft_depth},
                        {"launches_per_pass", one.launches_per_pass},
                        {"kv_capacity_tokens", one.kv_capacity_tokens},
                        {"window_and_state_bytes_per_rank", one.side_cache_bytes_per_rank},
                        {"max_running_requests", one.max_running},
                        {"request_rate", one.request_rate},
                        {"output_throughput", one.output_throughput},
                        {"median_tpot_ms", one.median_tpot_ms},
                        {"p95_ttft_ms", one.p95_ttft_ms},
                        {"single_stream_tokens_per_second", one.single_stream_speed},
                        {"usd_per_million_output_tokens", or_null(price_of(one, subject))},
                        {"limited_by", one.limited_by},
                        {"serve_command", serve_line(one, subject, question)}});
        }
        layouts.push_back(std::move(row));
    }
    Json json = new_result(kPlanFormat);
    json.update({
        {"simulated", true},
        {"model", subject.model},
        {"hardware", question.hardware.name},
        {"efficiency_source",
         question.hardware.gpus ? kEfficiencyNote : "Measured on this machine."},
        {"gpus", question.gpus},
        {"workload", subject.workload},
        {"max_ttft", or_null(question.bound.max_ttft)},
        {"min_tokens_per_second", or_null(question.bound.min_tokens_per_second)},
        {"kv_cache_dtype", name_of(question.sizing.cache_format)},
        {"accept_length", question.uses_mtp ? Json(question.accept_length) : Json()},
        {"price_per_gpu_hour", subject.rental ? Json(subject.rental->usd_per_gpu_hour) : Json()},
        {"price_source", subject.rental ? Json(subject.price_source) : Json()},
        {"utilization", subject.rental ? Json(subject.rental->utilization) : Json()},
        {"layouts", std::move(layouts)},
    });
    return json;
}

}  // namespace halfbyte::plan
