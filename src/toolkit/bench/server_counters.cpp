#include "toolkit/bench/server_counters.h"

#include <charconv>
#include <cmath>

#include "base/json_fields.h"
#include "base/strings.h"
#include "toolkit/client/replies.h"

namespace halfbyte::bench {
namespace {

struct CounterRatio {
    std::string_view part;
    std::string_view whole;
};

std::optional<double> first_ratio(const Counters& before, const Counters& after,
                                  std::initializer_list<CounterRatio> ratios) {
    const auto rise = [&](std::string_view name) {
        const auto old = before.find(name);
        return after.find(name)->second - (old == before.end() ? 0 : old->second);
    };
    for (const auto& [part, whole] : ratios) {
        if (!before.empty() && after.contains(part) && after.contains(whole) && rise(whole) > 0) {
            return rise(part) / rise(whole);
        }
    }
    return std::nullopt;
}

}  // namespace

Counters parse_counters(std::string_view page) {
    Counters counters;
    for (const std::string& line : split_list(page, '\n')) {
        const std::size_t name_end = line.find_first_of("{ ");
        if (line.starts_with('#') || name_end == std::string::npos) {
            continue;
        }
        const std::size_t labels_end = line[name_end] == '{' ? line.rfind('}') : name_end;
        const std::string_view text = trimmed(std::string_view(line).substr(labels_end + 1));

        double value = NAN;
        std::from_chars(text.begin(), text.end(), value);
        if (std::isfinite(value)) {
            counters[line.substr(0, name_end)] += value;
        }
    }
    return counters;
}

std::optional<double> cache_hit_rate(const Counters& before, const Counters& after) {
    return first_ratio(before, after,
                       {{"sglang:cached_tokens_total", "sglang:prompt_tokens_total"},
                        {"vllm:prefix_cache_hits_total", "vllm:prefix_cache_queries_total"}});
}

std::optional<double> accept_length(const Counters& before, const Counters& after) {
    const std::optional<double> drafts = first_ratio(
        before, after,
        {{"sglang:spec_accepted_tokens_total", "sglang:spec_steps_total"},
         {"vllm:spec_decode_num_accepted_tokens_total", "vllm:spec_decode_num_drafts_total"}});
    return drafts ? std::optional(1 + *drafts) : std::nullopt;
}

std::optional<double> lifetime_accept_length(std::string_view server_info) {
    const Json info = parse_or_null(server_info);
    double sum = 0;
    int replicas = 0;
    for (const Json& state : member(info, "internal_states")) {
        if (const Json& length = member(state, "avg_spec_accept_length"); length.is_number()) {
            sum += length.get<double>();
            ++replicas;
        }
    }
    return sum > 0 ? std::optional(sum / replicas) : std::nullopt;
}

}  // namespace halfbyte::bench
