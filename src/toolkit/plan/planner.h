#pragma once

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "engine/runner/sizing.h"
#include "model/layout.h"
#include "toolkit/bench/knee.h"
#include "toolkit/bench/workload.h"
#include "toolkit/plan/hardware.h"
#include "toolkit/plan/steady_state.h"

namespace halfbyte::plan {

struct Question {
    Hardware hardware;
    int gpus = 1;
    double memory_fraction = 0.85;  // for weights, scratch and the cache
    SizingOptions sizing;           // less its speculation

    bool uses_mtp = false;
    std::optional<int> draft_depth;  // without one, each layout gets its best
    double accept_length = 0;        // at `Acceptance::kStatedDepth`

    bench::Bound bound;
    bench::KneeSearch search;
};

/// One layout at its best draft depth. Every figure is simulated.
struct Forecast {
    Layout layout;
    std::string why_not;  // empty if it fits
    std::size_t weight_bytes_per_rank = 0;
    std::size_t side_cache_bytes_per_rank = 0;  // windows and states, with the resume points
    int max_running = 0;                        // of all its data-parallel ranks together
    std::int64_t kv_capacity_tokens = 0;        // likewise
    int launches_per_pass = 0;                  // none on a CPU

    int draft_depth = 0;
    double request_rate = 0;  // 0 if no rate meets the bound
    double output_throughput = 0;
    double median_tpot_ms = 0;
    double p95_ttft_ms = 0;
    double single_stream_speed = 0;  // at the depth that suits one stream
    std::string limited_by;
};

/// Makes the checkpoint look, to a dry run, as if it were quantized the way vendors do it: the
/// routed experts for a 4-bit format, and for FP8 attention and all the MLPs too.
void pretend_quantized(Checkpoint& checkpoint, const ModelConfig& config, WeightFormat format);

/// Those that take all the GPUs.
std::vector<Layout> layouts_for(int gpus, const ModelConfig& config);

/// `device` is asked only for its formats, and only if the hardware is a CPU.
Forecast forecast(const Layout& layout, const ModelConfig& config, const Checkpoint& checkpoint,
                  Backend& device, const bench::Workload& workload, const Question& question);

/// The most throughput first, and those that do not fit last.
void rank_forecasts(std::vector<Forecast>& forecasts);

}  // namespace halfbyte::plan
