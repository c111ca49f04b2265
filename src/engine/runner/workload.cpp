#include "engine/runner/workload.h"

#include <algorithm>
#include <limits>

#include "base/counter_rng.h"
#include "base/error.h"
#include "base/rounding.h"
#include "engine/runner/unscheduled_pages.h"

namespace halfbyte {
namespace {

std::string counted(int count, const char* thing) {
    return fmt::format("{} {}{}", count, thing, count == 1 ? "" : "s");
}

/// With the rows of the drafts that follow the step.
std::int64_t length_of(const Workload& workload) {
    return std::int64_t{workload.depth} + workload.stream_rows() + workload.drafts;
}

}  // namespace

std::string Workload::name() const {
    return fmt::format("{} of {}{} at depth {}", counted(streams, "stream"), counted(rows, "row"),
                       drafts > 0 ? " and " + counted(drafts, "draft") : "", depth);
}

SizingOptions sizing_for(std::span<const Workload> workloads, const ModelConfig& config,
                         SizingOptions options) {
    options.chunk_size = 1;
    options.max_running = 1;
    options.context_length = 1;
    options.max_total_tokens = 1;
    options.resume_points = 0;
    for (const Workload& workload : workloads) {
        const std::int64_t rows = std::int64_t{workload.streams} * workload.stream_rows();
        const std::int64_t length = length_of(workload);
        const std::int64_t tokens =
            workload.streams * round_up(length, main_page_size(config, options));
        if (rows > kMaxChunkSize) {
            fail("{}: that is {} rows, and a step has at most {}", workload.name(), rows,
                 kMaxChunkSize);
        }
        if (length > config.max_positions) {
            fail("{}: that is {} positions, and the model's config allows {}", workload.name(),
                 length, config.max_positions);
        }
        if (tokens > std::numeric_limits<int>::max() / 2) {
            fail("{}: that is {} tokens, more than a cache can hold", workload.name(), tokens);
        }
        options.chunk_size = std::max<int>(options.chunk_size, rows);
        options.max_running = std::max(options.max_running, workload.streams);
        options.context_length = std::max<int>(*options.context_length, length);
        options.max_total_tokens = std::max<int>(*options.max_total_tokens, tokens);
    }
    return options;
}

StepPlan plan_of(const Workload& workload, const Capacity& capacity, const Sampling& sampling,
                 std::uint64_t seed) {
    UnscheduledPages pages(capacity);
    StepPlan plan;
    for (int stream = 0; stream < workload.streams; ++stream) {
        const CounterRng random = CounterRng(seed).fork(stream);
        Sampling seeded = sampling;
        seeded.seed = random.key();

        PlanEntry entry = {.request_slot = stream,
                           .start = workload.depth,
                           .samples = true,
                           .sampling = std::make_shared<const Sampling>(seeded),
                           .drafts = workload.drafts};
        for (int row = 0; row < workload.stream_rows(); ++row) {
            entry.tokens.push_back(static_cast<TokenId>(random.bits(row) % capacity.vocab_size));
        }
        if (capacity.speculation.method == DraftMethod::mtp) {
            entry.mtp_entries = entry.end() - std::max(entry.start, 1);  // position 0 has none
            entry.next_drafts = workload.drafts;
        }
        pages.extend(entry);
        plan.entries.push_back(std::move(entry));
    }
    return plan;
}

}  // namespace halfbyte
