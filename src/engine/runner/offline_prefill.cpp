#include "engine/runner/offline_prefill.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/rounding.h"

namespace halfbyte {
namespace {

constexpr int kOfflineChunk = 256;

}  // namespace

SizingOptions OfflinePrefill::sizing(SizingOptions options) const {
    int longest = 1;
    for (const std::span<const TokenId> prompt : prompts) {
        longest = std::max<int>(longest, prompt.size());
    }
    options.chunk_size = std::min(kOfflineChunk, max_running * longest);
    options.max_running = max_running;
    options.context_length = longest;

    // Only a step's first prompt can have earlier rows. The others lie within the chunk.
    const int whole = round_up(longest, options.page_size);
    const int others = options.chunk_size + max_running * options.page_size;
    options.max_total_tokens = std::min(max_running * whole, whole + others);
    return options;
}

void OfflinePrefill::for_each_step(const Capacity& capacity,
                                   FunctionRef<void(const StepPlan&, int)> run) const {
    const auto sampling = std::make_shared<const Sampling>();
    StepPlan plan;
    int next_page = 0;  // Pages are used in a ring, so the oldest prompt's are written over.
    int first_row = 0;
    int rows = 0;

    for (const std::span<const TokenId> prompt : prompts) {
        PlanEntry entry = {.sampling = sampling};
        for (std::span<const TokenId> rest = prompt; !rest.empty(); entry.start = entry.end()) {
            const int count = std::min<int>(rest.size(), capacity.chunk_size - rows);
            entry.tokens.assign(rest.begin(), rest.begin() + count);
            while (std::ssize(entry.pages) * capacity.page_size < entry.end()) {
                entry.pages.push_back(PageId{next_page++ % capacity.pages});
            }
            entry.request_slot = static_cast<int>(plan.entries.size());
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
