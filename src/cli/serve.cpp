#include <malloc.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>
#include <tuple>

#include "base/log.h"
#include "base/log_guard.h"
#include "base/system.h"
#include "checkpoint/safetensors.h"
#include "cli/commands.h"
#include "cli/common/follower.h"
#include "cli/common/interrupt.h"
#include "cli/flags/access_flags.h"
#include "cli/flags/model_flags.h"
#include "cli/flags/presentation.h"
#include "cli/flags/sglang_flags.h"
#include "cli/parser/launch_line.h"
#include "runtime/local_model.h"
#include "server/server.h"
#include "text/jinja/budget.h"

namespace halfbyte {
namespace {

constexpr std::chrono::milliseconds kHealthInterval{100};

// After a failure: long enough for open streams to get their error, and a probe its 503.
constexpr std::chrono::seconds kTimeToTellOfFailure{2};

struct ServeOptions {
    ModelOptions model;
    ServerOptions server;
    KeyOptions keys;
    Presentation api;
    SglangOptions sglang;
    std::string name;
    std::size_t budget_bytes = 0;  // 0 suits it to the model
    std::chrono::milliseconds shutdown_timeout = std::chrono::seconds(10);
    std::chrono::milliseconds watchdog_timeout = std::chrono::seconds(1800);
};

Flag seconds_flag(std::string names, std::chrono::milliseconds& value, std::string help) {
    using Seconds = std::chrono::duration<double>;
    const auto set = [&value](const std::string& text) {
        const Seconds seconds(Range<double>{0.001, 1e7}.parse(text));
        value = std::chrono::round<std::chrono::milliseconds>(seconds);
    };
    return {std::move(names), "SECONDS", std::move(help), fmt::format("{}", Seconds(value).count()),
            set};
}

Flags limit_flags(ServeOptions& options) {
    Limits& limits = options.server.limits;
    return {
        number_flag("--max-running-requests", options.model.sizing.max_running,
                    {1, kMaxRunningRequests}, "Requests in one batch"),
        number_flag("--max-queued-requests", options.model.engine.max_queued, {0, 1 << 24},
                    "Requests that may wait; more get 429"),
        number_flag("--max-predicted-ttft", options.model.engine.max_wait_seconds, {0, 1e7},
                    "Seconds; a request whose first token would take longer gets 429. 0 is off"),
        number_flag("--max-connections", limits.connections, {1, 1 << 24}, "Open at once"),
        number_flag(
            "--max-buffered-bytes", options.budget_bytes, {},
            "For all bodies, parsed requests, grammars and unsent answers. 0 suits the model"),
        number_flag("--max-body-bytes", limits.body_bytes, {1, std::size_t{1} << 40},
                    "Of a request"),
        number_flag("--max-header-bytes", limits.header_bytes, {1, 1 << 30}, "Of a request"),
        number_flag("--max-unread-bytes", limits.unread_bytes, {}, "Of a stream"),
        number_flag("--max-json-depth", limits.json_depth, {1, 1024}, "Of a request"),
        number_flag("--max-json-growth", limits.json_growth, {8, 1024},
                    "The memory to parse a large request, in times its size"),
        number_flag("--max-messages", limits.messages, {}, "In a chat"),
        number_flag("--max-tools", limits.tools, {}, "In a chat"),
        number_flag("--max-prompts", limits.prompts, {}, "In a completion request"),
        number_flag("--max-choices", limits.choices, {1, 4096}, "The largest n"),
        number_flag("--max-top-logprobs", limits.top_logprobs, {0, kMaxTopLogprobs},
                    "Alternatives for a token"),
        number_flag("--max-logit-biases", limits.logit_biases, {0, kMaxLogitBiases},
                    "Entries of logit_bias"),
        number_flag("--max-stop-strings", limits.stop_strings, {}, "In a request"),
        number_flag("--max-stop-string-bytes", limits.stop_string_bytes, {}, "Of each"),
        number_flag("--max-stop-token-ids", limits.stop_tokens, {}, "In a request"),
        number_flag("--max-cache-salt-bytes", limits.cache_salt_bytes, {},
                    "Of cache_salt, and of extra_key"),
        number_flag("--max-schema-depth", limits.grammar.schema_depth, {1, 256},
                    "Of a JSON schema"),
        number_flag("--max-schema-bytes", limits.grammar.schema_bytes, {},
                    "Of a schema or a regex"),
        number_flag("--grammar-cache-bytes", limits.grammar.cache_bytes, {},
                    "For compiled grammars and their masks"),
        number_flag("--max-grammar-bytes", limits.grammar.grammar_bytes, {},
                    "To compile a grammar, and for one step's masks"),
        seconds_flag("--grammar-timeout", limits.grammar.compile_time,
                     "Of processor time, to compile a grammar and for one step's masks"),
        number_flag("--max-template-steps", jinja::render_limits.steps, {1, 1'000'000'000'000},
                    "To render a chat"),
        number_flag("--max-template-bytes", jinja::render_limits.bytes, {1, jinja::kMaxBytes},
                    "Of a rendered chat"),
        number_flag("--max-safetensors-header-bytes", safetensors_header_limit, {},
                    "Of a file of weights"),
        seconds_flag("--keep-alive-interval", limits.keep_alive_interval,
                     "Of silence, after which a stream gets a comment"),
        seconds_flag("--header-timeout", limits.header_timeout, "To send the headers"),
        seconds_flag("--body-timeout", limits.body_timeout, "To send the body"),
        seconds_flag("--idle-timeout", limits.idle_timeout, "Between a connection's requests"),
        seconds_flag("--stall-timeout", limits.stall_timeout, "For a reader that takes nothing"),
        seconds_flag("--shutdown-timeout", options.shutdown_timeout,
                     "For open requests to finish after SIGINT or SIGTERM"),
        seconds_flag("--watchdog-timeout", options.watchdog_timeout,
                     "For one step; a longer one ends the server"),
    };
}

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
    if (options.budget_bytes == 0) {
        const Capacity& capacity = engines.capacity();
        const std::size_t requests =
            static_cast<std::size_t>(capacity.max_running) * engines.size();
        budget.set_bytes(default_budget(requests * capacity.context_length, available_memory()));
    }
    log_info("Requests may hold {} of memory (--max-buffered-bytes)", format_bytes(budget.bytes()));
}

/// Left alone, glibc raises these thresholds to the size of the largest body or answer so far, and
/// each thread then keeps that much for good.
void give_back_large_buffers() {
    constexpr int kLargeBytes = 512 << 10;
    mallopt(M_MMAP_THRESHOLD, kLargeBytes);
    mallopt(M_TRIM_THRESHOLD, kLargeBytes);
}

/// glibc keeps the free pages that lie between live blocks, so the RSS would creep up with each
/// record burst. Giving them back takes a few milliseconds.
class HeapTrimmer {
public:
    /// It is also due once requests have given back much of what they `held`.
    void trim_if_due(std::size_t held) {
        most_held_ = std::max(most_held_, held);
        if (const auto now = std::chrono::steady_clock::now();
            now >= due_ || most_held_ - held >= kFreedBytes) {
            malloc_trim(0);
            due_ = now + kInterval;
            most_held_ = held;
        }
    }

private:
    static constexpr std::chrono::seconds kInterval{5};
    static constexpr std::size_t kFreedBytes = 32 << 20;

    std::size_t most_held_ = 0;
    std::chrono::steady_clock::time_point due_;
};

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
    if (options.budget_bytes > 0) {
        options.server.limits.buffered_bytes = options.budget_bytes;
    }

    // Declared first so that it outlives the server, which listens while the model loads.
    std::optional<LocalModel> model;
    Server server(options.server);
    log_access(options.server.keys, server.is_on_loopback());

    model.emplace(options.model);
    ServedModel served =
        model->served(options.name.empty() ? options.model.model_path : options.name);
    present_model(served, options.api, options.model, model->folder());

    settle_budget(server.budget(), options, served.engines);
    give_back_large_buffers();
    const Interrupt interrupt(Interrupt::Signals::keyboard_and_termination);
    server.serve(served);
    print_first_request(server.url(), served.chat_template != nullptr,
                        !options.server.keys.tenants.empty());

    LoadedEngines& engines = model->engines();
    HeapTrimmer heap;
    while (!interrupt.wait_for(kHealthInterval)) {
        check_health(engines, options.watchdog_timeout);
        heap.trim_if_due(server.budget().held());
    }
    if (LocalWorkers* workers = engines.workers()) {
        workers->control_plane().heartbeat().check_now();
    }
    log_info("Stopping; signal again to stop at once");
    server.stop(options.shutdown_timeout);

    // The engine would wait for its last step for ever, and that one may be stuck.
    while (engines.replicas().stats().step_seconds > 0) {
        check_health(engines, options.watchdog_timeout);
        std::this_thread::sleep_for(kHealthInterval);
    }
    check_health(engines, options.watchdog_timeout);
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
    add_group(flags, "Limits", limit_flags(*options));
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
