#include "engine/runner/offline_prefill.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/numbers.h"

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
    options.max_total_tokens = max_running * round_up(longest, options.page_size);
    return options;
}

void OfflinePrefill::for_each_step(const Capacity& capacity,
                                   FunctionRef<void(const StepPlan&, int)> run) const {
    const auto sampling = std::make_shared<const Sampling>();
    const int slot_pages = capacity.pages / max_running;
    StepPlan plan;
    int first_row = 0;
    int rows = 0;

    for (int index = 0; index < std::ssize(prompts); ++index) {
        PlanEntry entry = {.request_slot = index % max_running, .sampling = sampling};
        for (int page = 0; page < slot_pages; ++page) {
            entry.pages.push_back(PageId{entry.request_slot * slot_pages + page});
        }

        for (std::span<const TokenId> rest = prompts[index]; !rest.empty();
             entry.start = entry.end()) {
            const int count = std::min<int>(rest.size(), capacity.chunk_size - rows);
            entry.tokens.assign(rest.begin(), rest.begin() + count);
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
