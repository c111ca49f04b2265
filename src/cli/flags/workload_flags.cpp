#include "cli/flags/workload_flags.h"

namespace halfbyte {
namespace {

constexpr int kLongestWorkloadText = 1 << 24;

Flags shape_flags(bench::WorkloadOptions& options) {
    using bench::Preset;
    const Range<int> length = {1, kLongestWorkloadText};
    return {
        choice_flag("--preset,--workload", options.preset,
                    {{"none", Preset::none},
                     {"20k", Preset::long_prompts},
                     {"single-stream", Preset::single_stream},
                     {"agents", Preset::agents}},
                    "20k: 20,000 in, 1000 out, 60% cached. single-stream: 10,000 in, 1500 out, one "
                    "at a time. agents: 8 turns that grow from 8000 tokens"),
        number_flag("--scale", options.scale, {0.0001, 100},
                    "Multiplies the lengths of the preset or the trace"),
        number_flag("--input-len,--random-input-len", options.input_len, length,
                    "Tokens in a prompt. Default: the preset's, or 1024"),
        number_flag("--output-len,--random-output-len", options.output_len, length,
                    "Tokens in an answer. Default: the preset's, or 256"),
        number_flag("--cache-hit-rate", options.cache_hit_rate, {0, 1},
                    "The share of a prompt that is a shared prefix. Default: the preset's, or 0"),
        number_flag("--num-prefixes", options.prefixes, {1, 100'000},
                    "Shared prefixes, which are warmed first"),
        number_flag("--turns", options.turns, {1, 10'000},
                    "Requests in a conversation. Default: the preset's, or 1"),
        number_flag("--turn-len", options.turn_len, length,
                    "New tokens in each later turn. Default: the preset's, or 256"),
        number_flag("--think-time", options.think_time, {0, 3600},
                    "Seconds from an answer to the next turn. Default: the preset's, or 0"),
        text_flag("--trace", "FILE", options.trace, "A Mooncake or Azure trace to replay"),
        choice_flag(
            "--trace-time-unit", options.trace_time_unit,
            {{"auto", std::nullopt}, {"s", 1.0}, {"ms", 1e-3}, {"us", 1e-6}, {"d", 86400.0}},
            "Of timestamps that are plain numbers"),
    };
}

Flags pace_flags(bench::WorkloadOptions& options) {
    using bench::Arrivals;
    return {
        list_flag("--request-rate", options.request_rates, {1e-6, bench::kUnpaced},
                  "Requests a second; inf sends one whenever there is room. Default: inf, or a "
                  "trace's own times"),
        choice_flag("--arrivals", options.arrivals,
                    {{"poisson", Arrivals::poisson}, {"even", Arrivals::even}},
                    "How the requests of a rate are spaced"),
        number_flag("--num-prompts", options.num_prompts, {1, bench::kMaxRequests},
                    "Requests at each rate. Default: 60 seconds' worth, and at least 20"),
        number_flag("--duration", options.duration, {0.001, 1e6},
                    "Seconds of arrivals at each rate, instead"),
        number_flag("--max-concurrency", options.max_concurrency, {1, bench::kMaxRequests},
                    "Open requests at most"),
        number_flag("--seed", options.seed, {0}, "For the arrivals and the choice of prefixes"),
    };
}

}  // namespace

void add_workload_flags(Flags& flags, bench::WorkloadOptions& options) {
    add_group(flags, "The workload", shape_flags(options));
    add_group(flags, "The load", pace_flags(options));
}

void add_bound_flags(Flags& flags, bench::Bound& bound, bench::KneeSearch& search) {
    add_group(flags, "The bound",
              {
                  number_flag("--max-ttft", bound.max_ttft, {1e-6, 1e6},
                              "Seconds to the first token, at the 95th percentile"),
                  number_flag("--min-tokens-per-second", bound.min_tokens_per_second, {1e-6, 1e9},
                              "Of the median user, after the first token"),
                  number_flag("--knee-precision", search.precision, {0.01, 1},
                              "The search ends when a rate this much higher breaks the bound"),
              });
}

}  // namespace halfbyte
