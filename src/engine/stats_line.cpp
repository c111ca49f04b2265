#include "engine/stats_line.h"

#include <fmt/format.h>

namespace halfbyte {

std::string stats_line(const Throughput::Rates& rates, const SchedulerStats& load,
                       const DraftCounts& drafts, const Capacity& capacity) {
    std::string text = fmt::format(
        "prefill {:.1f} tok/s, decode {:.1f} tok/s, {} running, {} queued, KV cache {:.0f}% used",
        rates.read, rates.generated, load.running, load.queued,
        100.0 * load.used_pages / capacity.pages);
    if (capacity.speculation.method == DraftMethod::none || drafts.steps == 0) {
        return text;
    }
    text += fmt::format(", accept length {:.2f}", drafts.accept_length());
    for (int index = 0; index < drafts.deepest(); ++index) {
        text += fmt::format("{} {:.0f}%", index == 0 ? ", by depth" : "",
                            100 * drafts.accept_rate(index));
    }
    return text;
}

}  // namespace halfbyte
