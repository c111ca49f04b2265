#pragma once

// What a server is asked to do. Nothing here knows of HTTP or reads a clock, so that a real run and
// a simulated one can share it.

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "base/counter_rng.h"
#include "base/tokens.h"
#include "toolkit/bench/trace.h"

namespace halfbyte::bench {

/// As a request rate: a request is due as soon as there is room for it.
constexpr double kUnpaced = std::numeric_limits<double>::infinity();

constexpr int kMaxRequests = 1'000'000;

enum class Preset { none, long_prompts, single_stream, agents };
enum class Arrivals { poisson, even };

/// As the user gave them. What is missing comes from the preset.
struct WorkloadOptions {
    Preset preset = Preset::none;
    double scale = 1;  // of the preset's or the trace's lengths

    std::optional<int> input_len;
    std::optional<int> output_len;
    std::optional<double> cache_hit_rate;
    int prefixes = 16;

    std::optional<int> turns;
    std::optional<int> turn_len;
    std::optional<double> think_time;

    std::string trace;
    std::optional<double> trace_time_unit;  // in seconds

    std::vector<double> request_rates;  // rising
    Arrivals arrivals = Arrivals::poisson;
    std::optional<int> num_prompts;
    std::optional<double> duration;
    std::optional<int> max_concurrency;
    std::uint64_t seed = 0;
};

/// A part of a prompt. Its text is the same in every request that begins with the same pieces.
struct Piece {
    std::uint64_t source = 0;
    int length = 0;
};

struct Request {
    std::vector<Piece> prompt;
    int output_len = 0;

    int input_len() const;

    /// The prompt as random tokens, drawn from all ids below `vocab_size`.
    std::vector<TokenId> tokens(int vocab_size) const;
};

/// Conversations of `turns()` requests each. A row of a trace is a conversation of one turn.
class Workload {
public:
    /// Checks the options and reads the trace. Workloads of different `salt` share no text.
    explicit Workload(WorkloadOptions options, std::uint64_t salt = 0);

    /// With the preset filled in and scaled. A trace leaves the lengths empty.
    const WorkloadOptions& options() const { return options_; }

    /// "20000 in, 1000 out, 60% cached in 16 prefixes"
    std::string describe() const;

    int turns() const { return *options_.turns; }

    /// The most tokens, in and out, of any request.
    int longest_request() const;

    /// The most tokens in.
    int longest_prompt() const;

    /// The rate to use when none is given: a trace's own, or else `kUnpaced`.
    double natural_rate() const;

    /// Throws if a run at this rate would have no end.
    void check_rate(double rate) const;

    /// One short request for each shared prefix, to be served before anything is measured.
    std::vector<Request> prefix_requests() const;

    /// When the conversations begin, in seconds from the first. Their mean rate is exactly `rate`
    /// requests a second, so that no lucky draw can raise a throughput above the offered load.
    std::vector<double> starts(double rate, int times = 1) const;

    /// How many conversations there are at this rate. Unpaced, a duration may end them sooner.
    int conversations(double rate, int times = 1) const;

    /// Whether neither the user nor a trace sets a paced run's length, so that it can be `times`
    /// the usual one.
    bool has_free_length() const;

    /// Requests of different `round` share nothing but the prefixes.
    Request request(std::uint64_t round, int conversation, int turn) const;

private:
    int prefix_len() const;
    int scaled(int length) const;
    double trace_rate(int rows) const;

    Request traced_request(const TraceRow& row, const CounterRng& blocks,
                           std::uint64_t own_text) const;
    void fill_in_preset();

    WorkloadOptions options_;
    std::uint64_t salt_;
    std::vector<TraceRow> trace_;
};

}  // namespace halfbyte::bench
