#include "cli/layout_flags.h"

#include "base/files.h"
#include "base/log.h"
#include "groups/launcher.h"
#include "ops/group.h"

namespace halfbyte {
namespace {

constexpr int kMaxReplicas = 256;

Flag ignored_flag(const std::string& name, std::string value_name, const std::string& reason) {
    return {name, std::move(value_name), "Accepted: " + reason, "",
            [=](const std::string& /*value*/) { log_info("{} is not needed: {}", name, reason); }};
}

/// This process's own, less the flags that a launcher replaces.
std::string command_line_for_launcher() {
    const std::string all = read_file("/proc/self/cmdline");
    std::string line;
    bool is_value = false;
    for (std::size_t first = 0; first < all.size();) {
        const std::string word = all.c_str() + first;
        first += word.size() + 1;

        const std::string name = word.substr(0, word.find('='));
        const bool replaced = is_among(name, {"--nnodes", "--node-rank", "--dist-init-addr"});
        if (!std::exchange(is_value, replaced && name == word) && !replaced) {
            line += " " + for_shell(word);
        }
    }
    return line;
}

}  // namespace

Layout LayoutOptions::chosen() const {
    Layout result = layout;
    result.ep = experts_on_all_ranks ? layout.tp : layout.ep;
    result.dp_attention = layout.dp_attention && layout.dp > 1;
    return result;
}

Flags layout_flags(LayoutOptions& options) {
    Layout& layout = options.layout;
    return {
        number_flag("--tp,--tp-size,--tensor-parallel-size", layout.tp, {1, kMaxGroupSize},
                    "Ranks that share one copy of the model"),
        number_flag("--dp,--dp-size,--data-parallel-size", layout.dp, {1, kMaxReplicas},
                    "Replicas behind the one port"),
        number_flag("--ep-size,--ep,--expert-parallel-size", layout.ep, {1, kMaxGroupSize},
                    "Sets of whole experts; it divides --tp"),
        switch_flag("--enable-moe-ep,--enable-ep-moe", options.experts_on_all_ranks, true,
                    "Makes --ep-size equal to --tp"),
        switch_flag("--enable-dp-attention", layout.dp_attention, true,
                    "--dp divides the --tp ranks into groups, each with its own sequences"),
    };
}

Flags rank_flags(LayoutOptions& options) {
    const Flags more = {
        number_flag("--rank-timeout", options.rank_timeout, {0.2, 1e6},
                    "Seconds before a silent or stuck rank ends the server"),
        number_flag("--nnodes", options.nodes, {1, 4096}, "Hosts. They take mpirun or srun"),
        ignored_flag("--node-rank", "N", "the launcher numbers the ranks"),
        ignored_flag("--dist-init-addr", "HOST:PORT", "the launcher joins the ranks"),
        ignored_flag("--enable-aiter-allreduce-fusion", "", "all-reduce and norm are always fused"),
    };
    Flags flags = layout_flags(options);
    flags.insert(flags.end(), more.begin(), more.end());
    return flags;
}

void check_launcher(const LayoutOptions& options) {
    if (options.nodes == 1 || find_launch()) {
        return;
    }
    const Layout layout = options.chosen();
    if (layout.ranks() % options.nodes != 0) {
        fail("{} has {} rank(s), which do not divide among --nnodes {}", layout.name(),
             layout.ranks(), options.nodes);
    }
    std::string hosts;
    for (int node = 1; node <= options.nodes; ++node) {
        hosts +=
            fmt::format("{}HOST{}:{}", node > 1 ? "," : "", node, layout.ranks() / options.nodes);
    }
    fail(
        "several hosts take a launcher. Run this once, with your hosts' names; the first serves "
        "HTTP:\n\n"
        "  mpirun -n {} --host {} --bind-to none{}\n",
        layout.ranks(), hosts, command_line_for_launcher());
}

}  // namespace halfbyte
