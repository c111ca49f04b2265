#include "model/inspect.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/format_bytes.h"
#include "checkpoint/hub/hub.h"
#include "cli/commands.h"
#include "cli/flags/model_flags.h"
#include "model/kv_cache.h"
#include "runtime/local_model.h"

namespace halfbyte {
namespace {

constexpr std::size_t kLongestList = 10;

struct InspectOptions {
    std::string model_path;
    std::string revision = kMainRevision;
    std::string chat_template;
};

void print_field(std::string_view name, std::string_view value) {
    fmt::print("{:<15}{}\n", name, value);
}

void print_list(std::string_view heading, const std::vector<std::string>& lines) {
    if (lines.empty()) {
        return;
    }
    fmt::print("\n{}:\n", heading);
    for (std::size_t i = 0; i < std::min(lines.size(), kLongestList); ++i) {
        fmt::print("  {}\n", lines[i]);
    }
    if (lines.size() > kLongestList) {
        fmt::print("  and {} more\n", lines.size() - kLongestList);
    }
}

void print_layers(const ModelConfig& config, const Inspection& report) {
    for (std::string_view name = "Attention";
         const std::string& line : describe_attention(config)) {
        print_field(std::exchange(name, ""), line);
    }
    if (config.streams) {
        print_field("Residual",
                    fmt::format("{} streams, mixed by hyper-connections", config.streams->count));
    }
    if (config.moe) {
        const auto by_token = std::ranges::count_if(config.layers, &LayerConfig::routes_by_token);
        print_field("Experts",
                    fmt::format("{} of {} for a token, in {} layers{}{}", config.moe->top_k,
                                config.moe->experts,
                                std::ranges::count_if(config.layers, &LayerConfig::has_experts),
                                by_token > 0 ? fmt::format(" ({} by token id)", by_token) : "",
                                report.stacked_experts ? ", stored in stacks" : ""));
    }
}

void print_caches(const ModelConfig& config) {
    print_field("KV cache",
                fmt::format("{} a token in bf16, {} in fp8_e4m3",
                            format_bytes(kv_bytes_per_token(config, CacheFormat::bf16)),
                            format_bytes(kv_bytes_per_token(config, CacheFormat::fp8_e4m3))));

    const CacheNeeds needs = cache_needs(config, {CacheFormat::bf16});
    if (!needs.windows.empty()) {
        const CacheNeeds narrow = cache_needs(config, {CacheFormat::fp8_e4m3});
        print_field("Windows", fmt::format("up to {} a sequence in bf16, {} in fp8_e4m3",
                                           format_bytes(window_bytes(needs)),
                                           format_bytes(window_bytes(narrow))));
    }
    if (needs.state_bytes > 0) {
        print_field("State", format_bytes(needs.state_bytes) + " a sequence, in float32");
    }
}

void print_model(const ModelConfig& config, const Inspection& report) {
    print_field("Model", fmt::format("{}, {} layers of width {}, vocabulary {}, context {}",
                                     config.model_type, config.layers.size(), config.hidden_size,
                                     config.vocab_size, config.max_positions));
    print_layers(config, report);
    if (config.mtp_layers > 0) {
        const bool stored = std::ranges::any_of(report.groups, &WeightGroup::mtp);
        print_field("MTP layer", stored ? "stored" : "in the config, but not stored");
    }
    print_field("Weights", fmt::format("{} in {} file(s); a decoded token reads {}",
                                       format_bytes(report.bytes), report.files,
                                       format_bytes(report.bytes_read_per_token)));
    if (report.image_tower_bytes > 0) {
        print_field("Image tower", format_bytes(report.image_tower_bytes) + " of those, skipped");
    } else if (config.has_image_tower) {
        print_field("Image tower", "in the config, but not stored; it would be skipped");
    }
    print_caches(config);
}

void print_groups(const std::vector<WeightGroup>& groups) {
    const auto print_row = [](const auto&... cells) {
        fmt::print("{:<24}{:<8}{:>8}{:>16}{:>12}\n", cells...);
    };
    if (!groups.empty()) {
        fmt::print("\n");
        print_row("Part", "Format", "Count", "Parameters", "Size");
    }
    for (const WeightGroup& group : groups) {
        print_row(fmt::format("{}{}", group.mtp ? "MTP " : "", name_of(group.role)), group.format,
                  group.count, group.parameters, format_bytes(group.bytes));
    }
}

/// Prints what `describe` says of a part of the model, or adds its failure to `problems`.
void check_part(std::string_view name, std::vector<std::string>& problems,
                const std::function<std::string()>& describe) {
    try {
        print_field(name, describe());
    } catch (const Error& error) {
        if (std::ranges::count(problems, error.what()) == 0) {
            problems.emplace_back(error.what());
        }
    }
}

void inspect(const InspectOptions& options) {
    const std::filesystem::path folder =
        resolve_model(options.model_path, options.revision, read_model_config);
    Inspection report = inspect_model(folder);

    print_field("Folder", folder.string());
    if (report.config) {
        print_model(*report.config, report);
    }
    check_part("Tokenizer", report.problems, [&] {
        return fmt::format("byte-level BPE, {} tokens", Tokenizer(folder).vocab_size());
    });
    check_part("Chat template", report.problems,
               [&] { return ChatTemplate::load(folder, options.chat_template) ? "yes" : "none"; });
    check_part("Sampling", report.problems, [&] {
        const Sampling sampling = read_generation_config(folder).sampling;
        return fmt::format("temperature {}, top_p {}, top_k {}", sampling.temperature,
                           sampling.top_p, sampling.top_k);
    });

    print_groups(report.groups);
    print_list("Stored, but not used", report.unused_tensors);
    print_list("Excluded from quantization, but matching no tensor", report.dead_exclude_patterns);
    print_list("Problems", report.problems);

    if (!report.problems.empty()) {
        std::fflush(stdout);
        fail("this model cannot be served: {}", report.problems.front());
    }
}

}  // namespace

Command inspect_command() {
    const auto options = std::make_shared<InspectOptions>();
    return {
        .name = "inspect",
        .summary = "Show a checkpoint's formats and sizes, and what is wrong or unsupported",
        .example = "halfbyte inspect --model-path ./GLM-5.2-MXFP4",
        .flags = {required(model_path_flag(options->model_path)), revision_flag(options->revision),
                  chat_template_flag(options->chat_template)},
        .run = [options] { inspect(*options); },
    };
}

}  // namespace halfbyte
