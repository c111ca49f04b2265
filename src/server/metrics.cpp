#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "engine/replicas.h"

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

/// Written directly: GLM-5.2 has 19,000 of these, too many to look up one by one at each scrape.
std::string render_expert_load(const ServedModel& model) {
    constexpr std::string_view kName = "sglang:expert_tokens_total";
    const std::vector<std::int64_t> load = model.engines.expert_load();
    if (load.empty()) {
        return "";
    }
    std::string name;
    for (const char letter : model.name) {
        name +=
            letter == '\n' ? "\\n" : std::string(letter == '"' || letter == '\\', '\\') + letter;
    }

    std::string text =
        fmt::format("# HELP {0} Rows routed to an expert.\n# TYPE {0} counter\n", kName);
    for (int index = 0; index < std::ssize(load); ++index) {
        const int expert = index % model.experts;
        if (load[index] > 0) {
            text += fmt::format(R"({}{{model_name="{}",layer="{}",expert="{}",ep_rank="{}"}} {})"
                                "\n",
                                kName, name, index / model.experts, expert,
                                expert * model.layout.ep / model.experts, load[index]);
        }
    }
    return text;
}

}  // namespace

struct Metrics::Series : ModelRegistry {
    using ModelRegistry::ModelRegistry;

    Gauge& hit_rate = gauge("cache_hit_rate", "Share of all prompt tokens found in the cache.");
    Gauge& untuned = gauge("num_untuned_shapes", "Shapes that the tuning table lacks.");
    Gauge& buffered = gauge("buffered_bytes", "Memory that requests and grammars hold.");
    Gauge& most_buffered = gauge("max_buffered_bytes", "The most that they may hold.");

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
    : model_(model), series_(std::make_unique<Series>(model.name)) {}

Metrics::~Metrics() = default;

std::string Metrics::render(const MemoryBudget& budget) {
    const std::lock_guard lock(rendering_);
    for (int replica = 0; replica < model_.engines.size(); ++replica) {
        record_replica(replica);
    }

    const EngineStats stats = model_.engines.stats();
    const double prompt_tokens = series_->prompt_tokens.Value();
    series_->hit_rate.Set(prompt_tokens > 0 ? series_->cached_tokens.Value() / prompt_tokens : 0);
    series_->buffered.Set(static_cast<double>(budget.held()));
    series_->most_buffered.Set(static_cast<double>(budget.bytes()));
    series_->untuned.Set(stats.untuned_shapes);
    if (const int depth = model_.engines.capacity().speculation.depth; depth > 0) {
        record_drafts(stats.drafts, depth, *series_);
    }
    return series_->render() + render_expert_load(model_);
}

void Metrics::record_replica(int replica) {
    const Capacity& capacity = model_.engines.capacity();
    const EngineStats stats = model_.engines[replica].stats();
    const double page_size = capacity.page_size;

    prometheus::Labels labels;
    if (model_.engines.size() > 1) {
        labels["dp_rank"] = std::to_string(replica);
    }
    const auto set = [&](const char* name, const char* help, double value) {
        series_->gauge(name, help, labels).Set(value);
    };
    set("num_running_reqs", "Requests in the running batch.", stats.running);
    set("num_queue_reqs", "Requests waiting to run.", stats.queued);
    set("num_used_tokens", "Cache slots held by requests.", stats.used_pages * page_size);
    set("max_total_num_tokens", "Slots in the cache.", capacity.pages * page_size);
    set("token_usage", "Share of the cache held by requests.",
        static_cast<double>(stats.used_pages) / capacity.pages);
    set("gen_throughput", "Tokens generated a second, lately.", stats.tokens_per_second);
    set("num_retracted_reqs", "Preemptions so far.", static_cast<double>(stats.preemptions));

    labels["page_size"] = std::to_string(capacity.page_size);
    labels["num_pages"] = std::to_string(capacity.pages);
    set("cache_config_info", "The cache's geometry, in the labels.", 1);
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
