#pragma once

// The statistics of one run at one rate.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace halfbyte::bench {

/// What became of a request. Times are in seconds from the start of its run.
struct Timing {
    double due = 0;
    double first_token = 0;
    double end = 0;
    int input_tokens = 0;
    int output_tokens = 0;
    std::optional<int> cached_tokens;  // if the server said
    std::vector<float> gaps;           // between chunks; may be left empty
    std::string failure;               // its cause; empty if the request was served
};

/// The latency that users accept.
struct Bound {
    std::optional<double> max_ttft;               // seconds, at the 95th percentile
    std::optional<double> min_tokens_per_second;  // of the median user

    bool any() const { return max_ttft || min_tokens_per_second; }

    /// "p95 TTFT at most 5 s"
    std::string describe() const;
};

struct Spread {
    double mean = 0;
    double median = 0;
    double p95 = 0;
    double p99 = 0;
};

/// Percentiles are interpolated, as numpy's are. All zero if there are no values.
Spread spread_of(std::vector<double> values);

struct Point {
    double request_rate = 0;     // as offered; may be `kUnpaced`
    double arrival_seconds = 0;  // the time over which the requests were offered
    double duration = 0;         // to the last token, and no less than `arrival_seconds`

    int completed = 0;
    std::map<std::string, int> failures;  // by cause
    std::int64_t total_input_tokens = 0;
    std::int64_t total_output_tokens = 0;

    // Each of these is of the completed requests, a second.
    double request_throughput = 0;
    double output_throughput = 0;
    double request_goodput = 0;  // of those that met the bound themselves
    double output_goodput = 0;

    Spread ttft_ms;
    Spread tpot_ms;
    Spread itl_ms;
    Spread e2e_latency_ms;
    double concurrency = 0;  // the mean count of open requests

    std::optional<double> cache_hit_rate;
    std::optional<double> accept_length;

    /// A failed request counts as one that never got a token.
    bool meets_bound = true;

    /// A burst can meet a bound on latency at a rate that the server could never sustain.
    bool keeps_up = true;

    std::vector<std::string> warnings;

    bool holds() const { return meets_bound && keeps_up; }
    int failed() const;

    /// Of the median user, after the first token. 0 if no answer had a second token.
    double tokens_per_second_per_user() const;
};

/// Whether `served` requests a second are close enough to `offered`, which may be `kUnpaced`.
bool is_keeping_up(double served, double offered);

/// How a warning begins if the client could not keep up. Stored results hold no other sign of it.
inline constexpr std::string_view kClientBottleneck = "The client is a bottleneck";

bool blames_client(std::span<const std::string> warnings);

/// Whether a run's start and drain weigh on its figures.
bool is_short_run(double seconds, const Spread& e2e_latency_ms);

/// `timings` are in the order in which the requests were due.
Point summarize(std::span<const Timing> timings, double request_rate, double arrival_seconds,
                const Bound& bound);

}  // namespace halfbyte::bench
