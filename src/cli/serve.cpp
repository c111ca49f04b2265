#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>
#include <tuple>

#include "base/format_bytes.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/log_guard.h"
#include "base/system.h"
#include "cli/commands.h"
#include "cli/common/follower.h"
#include "cli/common/interrupt.h"
#include "cli/flags/access_flags.h"
#include "cli/flags/api_flags.h"
#include "cli/flags/limit_flags.h"
#include "cli/flags/model_flags.h"
#include "cli/flags/sglang_flags.h"
#include "cli/parser/launch_line.h"
#include "runtime/local_model.h"
#include "server/server.h"

namespace halfbyte {
namespace {

constexpr std::chrono::milliseconds kHealthInterval{100};

// After a failure: long enough for open streams to get their error, and a probe its 503.
constexpr std::chrono::seconds kTimeToTellOfFailure{2};

struct ServeOptions {
    ModelOptions model;
    ServerOptions server;
    KeyOptions keys;
    ApiFlags api;
    SglangOptions sglang;
    std::string name;
    ProcessLimits process;
};

void print_first_request(const std::string& url, bool chats, bool needs_key) {
    const char* route = chats ? "chat/completions" : "completions";
    const char* input = chats
                            ? R"("messages": [{"role": "user", "content": "Why is the sky blue?"}])"
                            : R"("prompt": "The sky is blue because")";
    const char* key = needs_key ? "    -H \"Authorization: Bearer $HALFBYTE_API_KEY\" \\\n" : "";
    const std::string text = fmt::format(
        "\nReady on {0}. Try:\n\n"
        "  curl -N {0}/v1/{1} -H 'Content-Type: application/json' \\\n{3}"
        "    -d '{{{2}, \"max_tokens\": 64, \"stream\": true}}'\n\n"
        "For a chat and live plots, open {0} in a browser.\n\n",
        url, route, input, key);

    // Not through stdout's buffer, where a reader who has gone would leave an error for the exit.
    if (is_writable_now(STDOUT_FILENO)) {
        std::ignore = write(STDOUT_FILENO, text.data(), text.size());
    }
}

void settle_budget(MemoryBudget& budget, const ServeOptions& options, const Replicas& engines) {
    if (options.process.budget_bytes == 0) {
        const Capacity& capacity = engines.capacity();
        const std::size_t requests =
            static_cast<std::size_t>(capacity.max_running) * engines.size();
        budget.set_bytes(default_budget(requests * capacity.context_length, available_memory()));
    }
    log_info("Requests may hold {} of memory (--max-buffered-bytes)", format_bytes(budget.bytes()));
}

/// Ends the process if the model has failed. It does not unwind, since a thread may be stuck.
void check_health(LoadedEngines& engines, std::chrono::duration<double> watchdog_timeout) {
    const EngineStats stats = engines.replicas().stats();
    if (!stats.failure && stats.step_seconds <= watchdog_timeout.count()) {
        return;
    }
    const std::string cause = stats.failure.value_or(fmt::format(
        "a step has taken longer than --watchdog-timeout {}", watchdog_timeout.count()));
    if (LocalWorkers* workers = engines.workers()) {
        workers->control_plane().abort_flag().raise(cause);
    }
    log_error("The server stops: {}", cause);
    std::this_thread::sleep_for(kTimeToTellOfFailure);
    std::_Exit(EXIT_FAILURE);
}

void serve(ServeOptions& options) {
    // A log that nobody reads any more is no reason to stop serving.
    std::signal(SIGPIPE, SIG_IGN);

    if (follow_if_launched(options.model)) {
        return;
    }

    apply_sglang_options(options.sglang, options.model.model_path);
    options.server.keys = read_keys(options.keys);
    options.model.sizing.has_several_tenants = options.server.keys.tenants.size() > 1;
    guard_log();
    if (options.process.budget_bytes > 0) {
        options.server.limits.buffered_bytes = options.process.budget_bytes;
    }

    // Declared first so that it outlives the server, which listens while the model loads.
    std::optional<LocalModel> model;
    Server server(options.server);
    log_access(options.server.keys, server.is_on_loopback());

    model.emplace(options.model);
    ServedModel served =
        model->served(options.name.empty() ? options.model.model_path : options.name);
    apply_api_flags(served, options.api, options.model, model->folder());

    settle_budget(server.budget(), options, served.engines);
    give_back_large_buffers();
    const Interrupt interrupt(Interrupt::Signals::keyboard_and_termination);
    server.serve(served);
    print_first_request(server.url(), served.chat_template != nullptr,
                        !options.server.keys.tenants.empty());

    LoadedEngines& engines = model->engines();
    HeapTrimmer heap;
    while (!interrupt.wait_for(kHealthInterval)) {
        check_health(engines, options.process.watchdog_timeout);
        heap.trim_if_due(server.budget().held());
    }
    if (LocalWorkers* workers = engines.workers()) {
        workers->control_plane().heartbeat().check_now();
    }
    log_info("Stopping; signal again to stop at once");
    server.stop(options.process.shutdown_timeout);

    // The engine would wait for its last step for ever, and that one may be stuck.
    while (engines.replicas().stats().step_seconds > 0) {
        check_health(engines, options.process.watchdog_timeout);
        std::this_thread::sleep_for(kHealthInterval);
    }
    check_health(engines, options.process.watchdog_timeout);
}

}  // namespace

Command serve_command() {
    const auto options = std::make_shared<ServeOptions>();

    Flags flags = {
        required(model_path_flag(options->model.model_path)),
        revision_flag(options->model.revision),
        text_flag("--host", "ADDRESS", options->server.host, "0.0.0.0 admits other machines"),
        number_flag("--port", options->server.port, {0, 65535}, "0 takes any free port"),
        text_flag("--served-model-name", "NAME", options->name,
                  "The name in the API. Default: the model path"),
        chat_template_flag(options->model.chat_template),
        config_flag(),
    };
    add_group(flags, "Access", access_flags(options->keys, options->server.allowed));
    add_group(flags, "API", api_flags(options->api, options->server));
    add_group(flags, "Engine", engine_flags(options->model));
    add_group(flags, "Limits",
              limit_flags(options->model, options->server.limits, options->process));
    add_group(flags, "", sglang_flags(options->sglang));  // they would drown the help

    return {
        .name = "serve",
        .summary = "Serve a model over the OpenAI, Anthropic and SGLang APIs",
        .example = "halfbyte serve --model-path HuggingFaceTB/SmolLM2-135M-Instruct --port 30000",
        .flags = std::move(flags),
        .run = [options] { serve(*options); },
        .launches = true,
    };
}

}  // namespace halfbyte
