#include "cli/common/follower.h"

#include <csignal>
#include <utility>

#include "base/files.h"
#include "base/log.h"
#include "base/strings.h"
#include "checkpoint/hub/hub.h"
#include "runtime/loading/engines.h"
#include "runtime/loading/shell_quote.h"

namespace halfbyte {
namespace {

/// This process's own, less the flags that a launcher replaces, and less its keys.
std::string command_line_for_launcher() {
    const std::string all = read_file("/proc/self/cmdline");
    std::string line;
    bool is_value = false;
    for (std::size_t first = 0; first < all.size();) {
        const std::string word = all.c_str() + first;
        first += word.size() + 1;

        const std::string name = word.substr(0, word.find('='));
        const bool replaced = is_among(name, {"--nnodes", "--node-rank", "--dist-init-addr"});
        const bool secret = is_among(name, {"--api-key", "--admin-api-key"});
        if (!std::exchange(is_value, (replaced || secret) && name == word) && !replaced) {
            line += " " + (secret ? name + " KEY" : for_shell(word));
        }
    }
    return line;
}

/// Fails with the equivalent `mpirun` line if several nodes are asked for without a launcher.
void check_launcher(const LayoutOptions& options) {
    if (options.nodes == 1 || options.launch()) {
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

}  // namespace

bool follow_if_launched(const ModelOptions& options) {
    check_launcher(options.ranks);
    if (options.ranks.launch().value_or(Launch{}).rank == 0) {
        return false;
    }
    set_log_level(LogLevel::error);
    const std::filesystem::path folder =
        resolve_model(options.model_path, options.revision, read_model_config);
    LoadedEngines ranks(options, folder, read_model_config(folder / "config.json"));

    // A launcher signals every process. The leader's open requests need this one until they end.
    std::signal(SIGINT, SIG_IGN);
    std::signal(SIGTERM, SIG_IGN);
    ranks.workers()->wait();
    return true;
}

}  // namespace halfbyte
