#include "cli/flags/model_flags.h"

#include "base/log.h"
#include "device/communicator.h"

namespace halfbyte {
namespace {

Flag ignored_flag(const std::string& name, std::string value_name, const std::string& reason) {
    return {name, std::move(value_name), "Accepted: " + reason, "",
            [=](const std::string& /*value*/) { log_info("{} is not needed: {}", name, reason); }};
}

}  // namespace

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
        number_flag("--attn-dp-size,--attention-data-parallel-size", options.attention_groups,
                    {1, kMaxGroupSize}, "The same as --dp N --enable-dp-attention"),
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

}  // namespace halfbyte
