#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/generation.h"

namespace halfbyte {

/// What /metrics reports, under SGLang's names. Each choice counts as a request. Thread-safe.
class Metrics {
public:
    explicit Metrics(const ServedModel& model);
    ~Metrics();

    /// In Prometheus's text format.
    std::string render(const MemoryBudget& budget);

private:
    friend class RequestMeter;
    struct Series;

    void record_replica(int replica);

    const ServedModel& model_;
    std::unique_ptr<Series> series_;
    std::mutex rendering_;
};

/// Feeds one request's progress to the metrics.
class RequestMeter {
public:
    using Time = std::chrono::steady_clock::time_point;

    RequestMeter(Metrics& metrics, const GenerationRequest& request, Time arrival);
    RequestMeter(const RequestMeter&) = delete;
    RequestMeter& operator=(const RequestMeter&) = delete;

    /// Counts the choices that did not finish as aborted.
    ~RequestMeter();

    void record(const Delta& delta);

private:
    struct Choice {
        double prompt_tokens = 0;
        Time last_delta;
    };

    Metrics::Series& series_;
    Time arrival_;
    std::vector<Choice> choices_;
    std::size_t completed_ = 0;
};

}  // namespace halfbyte
