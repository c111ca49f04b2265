#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace halfbyte::bench {

/// The tokens that one of Mooncake's `hash_ids` stands for.
constexpr int kTraceBlock = 512;

struct TraceRow {
    double time = 0;  // in seconds from the first row
    int input_len = 0;
    int output_len = 0;
    std::vector<std::uint64_t> blocks;  // equal ids mean equal text

    bool operator==(const TraceRow&) const = default;
};

/// A Mooncake or an Azure trace, in the order of time. `time_unit`, in seconds, is that of
/// timestamps which are plain numbers; Mooncake's are milliseconds unless it says otherwise.
std::vector<TraceRow> read_trace(const std::filesystem::path& path,
                                 std::optional<double> time_unit = {});

}  // namespace halfbyte::bench
