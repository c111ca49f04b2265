#include "engine/runner/offline_prefill.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/rounding.h"
#include "engine/runner/unscheduled_pages.h"

namespace halfbyte {
namespace {

constexpr int kOfflineChunk = 256;

}  // namespace

SizingOptions OfflinePrefill::sizing(const ModelConfig& config, SizingOptions options) const {
    int longest = 1;
    for (const std::span<const TokenId> prompt : prompts) {
        longest = std::max<int>(longest, prompt.size());
    }
    options.chunk_size = std::min(kOfflineChunk, max_running * longest);
    options.max_running = max_running;
    options.context_length = longest;
    options.resume_points = 0;

    // Only a step's first prompt can have earlier rows. The others lie within the chunk.
    const int page_size = main_page_size(config, options);
    const int whole = round_up(longest, page_size);
    const int others = options.chunk_size + max_running * page_size;
    options.max_total_tokens = std::min(max_running * whole, whole + others);
    return options;
}

void OfflinePrefill::for_each_step(const Capacity& capacity,
                                   FunctionRef<void(const StepPlan&, int)> run) const {
    const auto sampling = std::make_shared<const Sampling>();
    StepPlan plan;
    UnscheduledPages pages(capacity);
    int next_slot = 0;
    int first_row = 0;
    int rows = 0;

    for (const std::span<const TokenId> prompt : prompts) {
        PlanEntry entry = {.request_slot = next_slot++ % max_running, .sampling = sampling};
        for (std::span<const TokenId> rest = prompt; !rest.empty(); entry.start = entry.end()) {
            const int count = std::min<int>(rest.size(), capacity.chunk_size - rows);
            entry.tokens.assign(rest.begin(), rest.begin() + count);
            pages.extend(entry);
            plan.entries.push_back(entry);
            rest = rest.subspan(count);
            rows += count;

            if (rows == capacity.chunk_size || std::ssize(plan.entries) == max_running) {
                run(std::exchange(plan, {}), first_row);
                first_row += std::exchange(rows, 0);
            }
        }
    }
    if (rows > 0) {
        run(plan, first_row);
    }
}

}  // namespace halfbyte
