#include "toolkit/bench/workload.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <ranges>

#include "base/error.h"

namespace halfbyte::bench {
namespace {

constexpr double kDefaultSeconds = 60;
constexpr int kFewestByDefault = 20;
constexpr int kDefaultPerStream = 10;
constexpr int kDefaultAtOnce = 100;
constexpr double kLongestRequest = 1 << 24;

// The separate uses of one seed or salt.
enum Stream : std::uint64_t { kGaps, kPrefixChoices, kPrefixTexts, kRounds, kBlocks, kOwnTexts };

struct PresetShape {
    int input_len = 1024;
    int output_len = 256;
    double cache_hit_rate = 0;
    int turns = 1;
    int turn_len = 256;
    double think_time = 0;
};

// In the order of `Preset`.
constexpr PresetShape kPresetShapes[] = {
    {},
    {.input_len = 20'000, .output_len = 1000, .cache_hit_rate = 0.6},
    {.input_len = 10'000, .output_len = 1500},
    {.input_len = 8000,
     .output_len = 300,
     .cache_hit_rate = 0.75,
     .turns = 8,
     .turn_len = 1000,
     .think_time = 2},
};

void check_trace_options(const WorkloadOptions& options) {
    if (options.preset != Preset::none || options.input_len || options.output_len ||
        options.cache_hit_rate || options.turns || options.turn_len || options.think_time) {
        fail(
            "--trace brings its own lengths and prefixes, so it takes no preset, length, hit rate "
            "or turns; --scale shrinks it");
    }
}

}  // namespace

int Request::input_len() const {
    int length = 0;
    for (const Piece& piece : prompt) {
        length += piece.length;
    }
    return length;
}

std::vector<TokenId> Request::tokens(int vocab_size) const {
    std::vector<TokenId> tokens;
    tokens.reserve(input_len());
    for (const Piece& piece : prompt) {
        const CounterRng text(piece.source);
        for (int position = 0; position < piece.length; ++position) {
            tokens.push_back(static_cast<TokenId>(text.bits(position) % vocab_size));
        }
    }
    return tokens;
}

Workload::Workload(WorkloadOptions options, std::uint64_t salt)
    : options_(std::move(options)), salt_(salt) {
    if (options_.num_prompts && options_.duration) {
        fail("give --num-prompts or --duration, not both");
    }
    if (options_.trace.empty()) {
        fill_in_preset();
    } else {
        check_trace_options(options_);
        trace_ = read_trace(options_.trace, options_.trace_time_unit);
        options_.turns = 1;
    }
}

void Workload::fill_in_preset() {
    const PresetShape& shape = kPresetShapes[static_cast<int>(options_.preset)];
    options_.input_len = options_.input_len.value_or(scaled(shape.input_len));
    options_.output_len = options_.output_len.value_or(scaled(shape.output_len));
    options_.cache_hit_rate = options_.cache_hit_rate.value_or(shape.cache_hit_rate);
    options_.turns = options_.turns.value_or(shape.turns);
    options_.turn_len = options_.turn_len.value_or(scaled(shape.turn_len));
    options_.think_time = options_.think_time.value_or(shape.think_time);

    if (options_.preset == Preset::single_stream) {
        options_.max_concurrency = options_.max_concurrency.value_or(1);
        if (options_.request_rates.empty()) {
            options_.request_rates = {kUnpaced};
        }
    }
    const double growth = static_cast<double>(*options_.output_len) + *options_.turn_len;
    if (*options_.input_len + growth * turns() > 4 * kLongestRequest) {
        fail("a conversation would grow beyond {} tokens; lower --turns", 4 * kLongestRequest);
    }
}

int Workload::scaled(int length) const {
    return static_cast<int>(std::clamp(std::round(length * options_.scale), 1.0, kLongestRequest));
}

int Workload::prefix_len() const {
    return trace_.empty() ? std::lround(*options_.input_len * *options_.cache_hit_rate) : 0;
}

std::string Workload::describe() const {
    if (!trace_.empty()) {
        const std::string name = std::filesystem::path(options_.trace).filename();
        return options_.scale == 1 ? fmt::format("the trace {}", name)
                                   : fmt::format("the trace {} at scale {}", name, options_.scale);
    }
    std::string text = fmt::format("{} in, {} out", *options_.input_len, *options_.output_len);
    if (prefix_len() > 0) {
        text += fmt::format(", {:.3g}% cached in {} prefix{}", 100 * *options_.cache_hit_rate,
                            options_.prefixes, options_.prefixes == 1 ? "" : "es");
    }
    if (turns() > 1) {
        text += fmt::format(", {} turns that add {} after {} s", turns(), *options_.turn_len,
                            *options_.think_time);
    }
    return text;
}

int Workload::longest_request() const {
    if (trace_.empty()) {
        const Request last = request(0, 0, turns() - 1);
        return last.input_len() + last.output_len;
    }
    int longest = 0;
    for (const TraceRow& row : trace_) {
        longest = std::max(longest, scaled(row.input_len) + scaled(row.output_len));
    }
    return longest;
}

int Workload::longest_prompt() const {
    if (trace_.empty()) {
        return request(0, 0, turns() - 1).input_len();
    }
    const auto rows = trace_ | std::views::take(options_.num_prompts.value_or(trace_.size()));
    return scaled(std::ranges::max_element(rows, {}, &TraceRow::input_len)->input_len);
}

double Workload::trace_rate(int rows) const {
    const double seconds = trace_[rows - 1].time;
    return seconds > 0 ? (rows - 1) / seconds : kUnpaced;
}

double Workload::natural_rate() const {
    if (trace_.empty()) {
        return kUnpaced;
    }
    if (options_.duration && *options_.duration <= trace_.back().time) {
        const auto end = std::ranges::lower_bound(trace_, *options_.duration, {}, &TraceRow::time);
        return static_cast<double>(end - trace_.begin()) / *options_.duration;
    }
    const int rows = static_cast<int>(trace_.size());
    return trace_rate(std::min(options_.num_prompts.value_or(rows), rows));
}

std::vector<Request> Workload::prefix_requests() const {
    std::vector<Request> requests;
    const CounterRng texts = CounterRng(salt_).fork(kPrefixTexts);
    for (int prefix = 0; prefix < options_.prefixes && prefix_len() > 0; ++prefix) {
        // One token more, since some servers cache all of a prompt but its last token.
        requests.push_back(
            {.prompt = {{texts.bits(prefix), prefix_len()}, {salt_, 1}}, .output_len = 1});
    }
    return requests;
}

void Workload::check_rate(double rate) const {
    if (options_.duration && rate == kUnpaced && !options_.max_concurrency) {
        fail("--duration needs a --request-rate or a --max-concurrency");
    }
}

bool Workload::has_free_length() const {
    return !options_.num_prompts && !options_.duration && trace_.empty();
}

int Workload::conversations(double rate, int times) const {
    const int most = trace_.empty() ? kMaxRequests : static_cast<int>(trace_.size());
    double requests = 0;
    if (options_.num_prompts) {
        requests = *options_.num_prompts;
    } else if (options_.duration) {
        check_rate(rate);
        requests = std::round(rate * *options_.duration);
    } else if (!trace_.empty()) {
        requests = most;
    } else if (rate != kUnpaced) {
        requests = times * std::max<double>(std::round(rate * kDefaultSeconds), kFewestByDefault);
    } else if (options_.max_concurrency) {
        requests = static_cast<double>(kDefaultPerStream) * *options_.max_concurrency;
    } else {
        requests = kDefaultAtOnce;
    }
    return static_cast<int>(std::clamp<double>(std::ceil(requests / turns()), 1, most));
}

std::vector<double> Workload::starts(double rate, int times) const {
    const int count = conversations(rate, times);
    const double seconds = static_cast<double>(count) * turns() / rate;
    std::vector<double> begins(count);

    if (!trace_.empty()) {
        const double stretch = rate == natural_rate() ? 1 : trace_rate(count) / rate;
        for (int i = 0; i < count; ++i) {
            begins[i] = trace_[i].time > 0 ? trace_[i].time * stretch : 0;
        }
        return begins;
    }

    const CounterRng draws = CounterRng(options_.seed).fork(kGaps);
    double sum = 0;
    for (int i = 0; i < count; ++i) {
        begins[i] = sum;
        sum += options_.arrivals == Arrivals::even ? 1 : -std::log(draws.uniform(i));
    }
    for (double& time : begins) {
        time *= seconds / sum;
    }
    return begins;
}

Request Workload::request(std::uint64_t round, int conversation, int turn) const {
    const CounterRng texts = CounterRng(salt_).fork(kRounds).fork(round);
    const CounterRng own = texts.fork(kOwnTexts).fork(conversation);
    if (!trace_.empty()) {
        return traced_request(trace_[conversation], texts.fork(kBlocks), own.bits(0));
    }

    Request request = {.output_len = *options_.output_len};
    if (prefix_len() > 0) {
        const CounterRng choices = CounterRng(options_.seed).fork(kPrefixChoices);
        const std::uint64_t prefix = choices.bits(conversation) % options_.prefixes;
        request.prompt.push_back({CounterRng(salt_).fork(kPrefixTexts).bits(prefix), prefix_len()});
    }
    request.prompt.push_back({own.bits(0), *options_.input_len - prefix_len()});

    // Other text stands in for the earlier answers, so every server gets the same prompts.
    for (int later = 1; later <= turn; ++later) {
        request.prompt.push_back({own.bits(later), *options_.output_len + *options_.turn_len});
    }
    return request;
}

Request Workload::traced_request(const TraceRow& row, const CounterRng& blocks,
                                 std::uint64_t own_text) const {
    Request request = {.output_len = scaled(row.output_len)};
    const int length = scaled(row.input_len);
    int filled = 0;
    for (std::size_t block = 0; block < row.blocks.size() && filled < length; ++block) {
        const int end = std::min(scaled(static_cast<int>(block + 1) * kTraceBlock), length);
        request.prompt.push_back({blocks.bits(row.blocks[block]), end - filled});
        filled = end;
    }
    if (filled < length) {
        request.prompt.push_back({own_text, length - filled});
    }
    return request;
}

}  // namespace halfbyte::bench
