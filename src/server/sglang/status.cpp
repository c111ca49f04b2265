#include <nlohmann/json.hpp>

#include "engine/replicas.h"
#include "server/openai/openai.h"
#include "server/sglang/sglang.h"

namespace halfbyte::sglang {
namespace {

class ProbeFormat : public ReplyFormat {
public:
    LazyText body(std::span<const Delta> /*choices*/, const Usage& /*usage*/) const override {
        return R"({"status":"ok"})";
    }

    HttpResponse error(const ApiError& error) const override {
        return openai::error_response({503, error.what()});
    }

    // It is never streamed.
    LazyText events(const Delta& /*delta*/) override { return ""; }
    LazyText closing_events(const Usage& /*usage*/) override { return ""; }
    LazyText error_events(const ApiError& /*error*/) override { return ""; }
};

std::int64_t used_tokens(const EngineStats& stats, const Capacity& capacity) {
    return std::int64_t{stats.used_pages} * capacity.page_size;
}

}  // namespace

std::string model_info(const ServedModel& model) {
    return to_text({{"model_path", model.card.path},
                    {"tokenizer_path", model.card.path},
                    {"served_model_name", model.name},
                    {"is_generation", true},
                    {"has_image_understanding", false},
                    {"has_audio_understanding", false},
                    {"model_type", model.card.type},
                    {"architectures", model.card.architectures}});
}

std::string load_list(const ServedModel& model) {
    Json loads = Json::array();
    for (int rank = 0; rank < model.engines.size(); ++rank) {
        const EngineStats stats = model.engines[rank].stats();
        loads.push_back(
            {{"dp_rank", rank},
             {"num_reqs", stats.running + stats.queued},
             {"num_waiting_reqs", stats.queued},
             {"num_tokens", used_tokens(stats, model.engines.capacity()) + stats.queued_tokens}});
    }
    return to_text(loads);
}

std::string load_report(const ServedModel& model) {
    const Capacity& capacity = model.engines.capacity();
    Json loads = Json::array();
    std::int64_t total_tokens = 0;
    int running = 0;
    int queued = 0;
    for (int rank = 0; rank < model.engines.size(); ++rank) {
        const EngineStats stats = model.engines[rank].stats();
        const std::int64_t used = used_tokens(stats, capacity);
        loads.push_back(
            {{"dp_rank", rank},
             {"num_running_reqs", stats.running},
             {"num_waiting_reqs", stats.queued},
             {"num_used_tokens", used},
             {"num_total_tokens", used + stats.queued_tokens},
             {"max_total_num_tokens", std::int64_t{capacity.pages} * capacity.page_size},
             {"token_usage", static_cast<double>(stats.used_pages) / capacity.pages},
             {"gen_throughput", stats.tokens_per_second},
             {"max_running_requests", capacity.max_running}});
        total_tokens += used + stats.queued_tokens;
        running += stats.running;
        queued += stats.queued;
    }
    return to_text({{"dp_rank_count", model.engines.size()},
                    {"loads", std::move(loads)},
                    {"aggregate",
                     {{"total_running_reqs", running},
                      {"total_waiting_reqs", queued},
                      {"total_reqs", running + queued},
                      {"total_tokens", total_tokens}}}});
}

std::string flush_cache(const ServedModel& model) {
    std::int64_t pages = 0;
    for (int rank = 0; rank < model.engines.size(); ++rank) {
        pages += model.engines[rank].flush_cache();
    }
    return to_text(
        {{"status", "ok"}, {"flushed_tokens", pages * model.engines.capacity().page_size}});
}

Call probe(const ServedModel& model) {
    Call call{.request = make_request(model),
              .format = std::make_unique<ProbeFormat>(),
              .metered = false};
    call.request.prompts = {{0}};
    call.request.max_tokens = 1;
    return call;
}

}  // namespace halfbyte::sglang
