#include "toolkit/eval/divergence.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace halfbyte::eval {

std::string format_kl(const KlResult& result) {
    const Divergence& found = result.divergence;
    const auto row = [](std::string_view name, const Estimate& estimate, int digits) {
        return fmt::format("{0:<22}{1:.{4}f}  ({2:.{4}f} to {3:.{4}f})\n", name, estimate.value,
                           estimate.low, estimate.high, digits);
    };
    std::string text =
        fmt::format("Baseline:  {}\nCandidate: {}\n{} tokens; 95% intervals\n\n", result.baseline,
                    with_activations(result.candidate, result.settings), found.tokens);
    text += row("Mean KL, nats", found.mean_kl, 6);
    text += fmt::format("{:<22}{:.6f}, {:.6f}, {:.6f}\n", "Median, p99, largest", found.median_kl,
                        found.p99_kl, found.max_kl);
    text += row("Top-1 agreement", found.top1_agreement, 4);
    text += fmt::format("{:<22}{:.4f}\n", "Baseline perplexity", found.baseline_perplexity);
    text += fmt::format("{:<22}{:.4f}\n", "Candidate perplexity", found.candidate_perplexity);
    return text + row("Perplexity ratio", found.perplexity_ratio, 4);
}

void write_kl(const std::filesystem::path& path, const KlResult& result) {
    const Divergence& found = result.divergence;
    Json json = new_task_result("kl");
    json["baseline"] = result.baseline;
    json["candidate"] = result.candidate;
    json["settings"] = result.settings;
    json["tokens"] = found.tokens;
    json["mean_kl"] = found.mean_kl;
    json["median_kl"] = found.median_kl;
    json["p99_kl"] = found.p99_kl;
    json["max_kl"] = found.max_kl;
    json["top1_agreement"] = found.top1_agreement;
    json["baseline_perplexity"] = found.baseline_perplexity;
    json["candidate_perplexity"] = found.candidate_perplexity;
    json["perplexity_ratio"] = found.perplexity_ratio;
    write_json_file(path, json);
}

}  // namespace halfbyte::eval
