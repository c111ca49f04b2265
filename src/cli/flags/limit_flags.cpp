#include "cli/flags/limit_flags.h"

#include "checkpoint/safetensors.h"
#include "text/jinja/budget.h"

namespace halfbyte {
namespace {

Flag seconds_flag(std::string names, std::chrono::milliseconds& value, std::string help) {
    using Seconds = std::chrono::duration<double>;
    const auto set = [&value](const std::string& text) {
        const Seconds seconds(Range<double>{0.001, 1e7}.parse(text));
        value = std::chrono::round<std::chrono::milliseconds>(seconds);
    };
    return {std::move(names), "SECONDS", std::move(help), fmt::format("{}", Seconds(value).count()),
            set};
}

}  // namespace

Flags limit_flags(ModelOptions& model, Limits& limits, ProcessLimits& process) {
    Flag running =
        number_flag("--max-running-requests", model.sizing.max_running, {1, kMaxRunningRequests},
                    "Requests in one batch. The default is lowered if their states would not fit");
    running.set = [set = running.set, &model](const std::string& text) {
        set(text);
        model.sizing.may_run_fewer = false;
    };
    return {
        running,
        number_flag("--max-queued-requests", model.engine.max_queued, {0, 1 << 24},
                    "Requests that may wait; more get 429"),
        number_flag("--max-predicted-ttft", model.engine.max_wait_seconds, {0, 1e7},
                    "Seconds; a request whose first token would take longer gets 429. 0 is off"),
        number_flag("--max-connections", limits.connections, {1, 1 << 24}, "Open at once"),
        number_flag(
            "--max-buffered-bytes", process.budget_bytes, {},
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
        seconds_flag("--shutdown-timeout", process.shutdown_timeout,
                     "For open requests to finish after SIGINT or SIGTERM"),
        seconds_flag("--watchdog-timeout", process.watchdog_timeout,
                     "For one step; a longer one ends the server"),
    };
}

}  // namespace halfbyte
