#pragma once

// What SGLang, vLLM and halfbyte say of their caches and drafts, beside the API.

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace halfbyte::bench {

/// The series of a Prometheus page, each summed over its labels.
using Counters = std::map<std::string, double, std::less<>>;

Counters parse_counters(std::string_view page);

// Both are of the time between two readings.
std::optional<double> cache_hit_rate(const Counters& before, const Counters& after);
std::optional<double> accept_length(const Counters& before, const Counters& after);

/// From the body of /server_info: the replicas' mean, since the server started.
std::optional<double> lifetime_accept_length(std::string_view server_info);

}  // namespace halfbyte::bench
