#include "cli/flags/price_flags.h"

namespace halfbyte {

Flag paths_flag(std::string names, std::vector<std::string>& paths, std::string help) {
    return {.names = std::move(names),
            .value_name = "PATH",
            .help = std::move(help),
            .set = [&paths](const std::string& path) { paths.push_back(path); },
            .repeats = true};
}

void add_price_flags(Flags& flags, report::PriceOptions& prices) {
    flags.push_back(switch_flag("--price-anyway", prices.anyway, true,
                                "Even a speed that the client, or drafts on random prompts, set"));
    add_group(flags, "Prices: one value for all the systems, or one for each",
              {
                  per_system_flag("--gpus", prices.gpus, {1, 1'000'000},
                                  "That made the tokens together. Default: the file's"),
                  per_system_flag("--price-per-gpu-hour", prices.usd_per_gpu_hour, {1e-6, 1e6},
                                  "In dollars. Default: the hardware's built-in price"),
                  per_system_flag("--hardware", "NAME,...", prices.hardware, std::identity(),
                                  "Such as mi355x or b200. Default: the file's"),
                  per_system_flag("--utilization,--utilisation", prices.utilization, {1e-6, 1},
                                  "The share of the paid time in which there is work. Default: 1"),
              });
}

}  // namespace halfbyte
