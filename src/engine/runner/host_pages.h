#pragma once

#include <memory>
#include <span>
#include <vector>

#include "model/kv_cache.h"
#include "scheduler/step_plan.h"

namespace halfbyte {

/// Pages of one cache group in host memory, each with all that its tokens left behind. In the main
/// pages that is every layer's KV, the indexer's keys, the MTP layer's entries and the tokens.
class HostPages {
public:
    /// The device also gets room for the pages that are on their way.
    HostPages(const KvCache& cache, int group, int host_pages, Backend& device);

    /// Makes those of its group. Waits for the device only if a page returns while others may still
    /// be leaving.
    void move(std::span<const PageMove> all);

private:
    void move_together(std::span<const PageMove> moves);
    float* host_page(int place) const { return &memory_[std::int64_t{place} * staged_.width]; }

    Backend& device_;
    int group_;
    std::vector<Floats> parts_;  // the cache's bytes, with a row for each page
    Floats staged_;              // a row is a page's parts, end to end
    Ints pages_;
    Ints in_order_;
    std::unique_ptr<float[]> memory_;
    bool unsettled_ = false;  // pages have left since the last wait
};

}  // namespace halfbyte
