#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "engine/engine.h"

namespace halfbyte {
namespace {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;

double seconds_between(RequestMeter::Time from, RequestMeter::Time to) {
    return std::chrono::duration<double>(to - from).count();
}

class ModelRegistry {
public:
    explicit ModelRegistry(const std::string& model_name) : labels_{{"model_name", model_name}} {}

    Counter& counter(const char* name, const char* help, const prometheus::Labels& labels = {}) {
        return family(prometheus::BuildCounter(), name, help).Add(labels);
    }

    Gauge& gauge(const char* name, const char* help, const prometheus::Labels& labels = {}) {
        return family(prometheus::BuildGauge(), name, help).Add(labels);
    }

    Histogram& seconds(const char* name, const char* help) {
        const Histogram::BucketBoundaries buckets{0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1,
                                                  0.2,   0.5,   1,     2,    5,    10,   20,
                                                  50,    100,   200,   500,  1000, 2000};
        return family(prometheus::BuildHistogram(), name, help).Add({}, buckets);
    }

    std::string render() const {
        return prometheus::TextSerializer().Serialize(registry_.Collect());
    }

private:
    template <class Kind>
    prometheus::Family<Kind>& family(prometheus::detail::Builder<Kind> builder, const char* name,
                                     const char* help) {
        return builder.Name(std::string("sglang:") + name)
            .Help(help)
            .Labels(labels_)
            .Register(registry_);
    }

    prometheus::Labels labels_;
    prometheus::Registry registry_;
};

void raise_to(Counter& counter, std::int64_t value) {
    counter.Increment(static_cast<double>(value) - counter.Value());
}

void record_drafts(const DraftCounts& drafts, int depth, ModelRegistry& series) {
    series.gauge("spec_accept_length", "Tokens a step, with the one that needs no draft.")
        .Set(drafts.accept_length());
    series.gauge("spec_accept_rate", "Share of all drafts accepted.").Set(drafts.accept_rate());
    raise_to(series.counter("spec_steps_total", "Steps of requests after their first token."),
             drafts.steps);

    for (int index = 0; index < depth; ++index) {
        const prometheus::Labels labels = {{"depth", std::to_string(index + 1)}};
        raise_to(series.counter("spec_draft_tokens_total", "Drafts verified.", labels),
                 drafts.drafted[index]);
        raise_to(series.counter("spec_accepted_tokens_total", "Drafts accepted.", labels),
                 drafts.accepted[index]);
    }
}

}  // namespace

struct Metrics::Series : ModelRegistry {
    using ModelRegistry::ModelRegistry;

    Gauge& running = gauge("num_running_reqs", "Requests in the running batch.");
    Gauge& queued = gauge("num_queue_reqs", "Requests waiting to run.");
    Gauge& used_tokens = gauge("num_used_tokens", "Cache slots held by requests.");
    Gauge& token_usage = gauge("token_usage", "Share of the cache held by requests.");
    Gauge& throughput = gauge("gen_throughput", "Tokens generated a second, lately.");
    Gauge& hit_rate = gauge("cache_hit_rate", "Share of all prompt tokens found in the cache.");
    Gauge& retracted = gauge("num_retracted_reqs", "Preemptions so far.");
    Gauge& untuned = gauge("num_untuned_shapes", "Shapes that the tuning table lacks.");

    Counter& prompt_tokens = counter("prompt_tokens_total", "Prompt tokens, cached or not.");
    Counter& cached_tokens = counter("cached_tokens_total", "Prompt tokens found in the cache.");
    Counter& generated_tokens = counter("generation_tokens_total", "Tokens generated.");
    Counter& completed = counter("num_requests_total", "Requests that ran to their end.");
    Counter& aborted = counter("num_aborted_requests_total", "Requests cancelled or failed.");

    Histogram& queue_time = seconds("queue_time_seconds", "From submission to the first step.");
    Histogram& first_token = seconds("time_to_first_token_seconds", "From arrival to a token.");
    Histogram& inter_token = seconds("inter_token_latency_seconds", "From one token to the next.");
    Histogram& latency = seconds("e2e_request_latency_seconds", "From arrival to the last token.");
};

Metrics::Metrics(const ServedModel& model)
    : engine_(model.engine), series_(std::make_unique<Series>(model.name)) {
    const Capacity& capacity = engine_.capacity();
    series_->gauge("max_total_num_tokens", "Slots in the cache.")
        .Set(static_cast<double>(capacity.pages) * capacity.page_size);
    series_
        ->gauge("cache_config_info", "The cache's geometry, in the labels.",
                {{"page_size", std::to_string(capacity.page_size)},
                 {"num_pages", std::to_string(capacity.pages)}})
        .Set(1);
}

Metrics::~Metrics() = default;

std::string Metrics::render() {
    const std::lock_guard lock(rendering_);
    const EngineStats stats = engine_.stats();
    const double used_pages = stats.used_pages;
    const double prompt_tokens = series_->prompt_tokens.Value();

    series_->running.Set(stats.running);
    series_->queued.Set(stats.queued);
    series_->used_tokens.Set(used_pages * engine_.capacity().page_size);
    series_->token_usage.Set(used_pages / engine_.capacity().pages);
    series_->throughput.Set(stats.tokens_per_second);
    series_->hit_rate.Set(prompt_tokens > 0 ? series_->cached_tokens.Value() / prompt_tokens : 0);
    series_->retracted.Set(static_cast<double>(stats.preemptions));
    series_->untuned.Set(stats.untuned_shapes);
    if (const int depth = engine_.capacity().speculation.depth; depth > 0) {
        record_drafts(stats.drafts, depth, *series_);
    }
    return series_->render();
}

RequestMeter::RequestMeter(Metrics& metrics, const GenerationRequest& request, Time arrival)
    : series_(*metrics.series_), arrival_(arrival) {
    for (const std::vector<TokenId>& prompt : request.prompts) {
        choices_.insert(choices_.end(), request.choices, {static_cast<double>(prompt.size())});
    }
}

RequestMeter::~RequestMeter() {
    series_.aborted.Increment(static_cast<double>(choices_.size() - completed_));
}

void RequestMeter::record(const Delta& delta) {
    const Time now = std::chrono::steady_clock::now();
    Choice& choice = choices_[delta.index];
    if (delta.first) {
        series_.prompt_tokens.Increment(choice.prompt_tokens);
        series_.cached_tokens.Increment(delta.cached_tokens);
        series_.queue_time.Observe(delta.queue_seconds);
        series_.first_token.Observe(seconds_between(arrival_, now));
    } else {
        for (int i = 0; i < delta.generated; ++i) {
            series_.inter_token.Observe(seconds_between(choice.last_delta, now) / delta.generated);
        }
    }
    choice.last_delta = now;
    series_.generated_tokens.Increment(delta.generated);

    if (delta.finish) {
        ++completed_;
        series_.completed.Increment();
        series_.latency.Observe(seconds_between(arrival_, now));
    }
}

}  // namespace halfbyte
