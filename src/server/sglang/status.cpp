#include <nlohmann/json.hpp>

#include "engine/replicas.h"
#include "server/sglang/sglang.h"

namespace halfbyte::sglang {
namespace {

void add_speculation(const Speculation& speculation, Json& info) {
    const bool on = speculation.method != DraftMethod::none;
    const auto if_on = [&](Json value) { return on ? std::move(value) : Json(); };

    info["speculative_algorithm"] =
        if_on(speculation.method == DraftMethod::mtp ? "EAGLE" : "NGRAM");
    info["speculative_num_steps"] = if_on(speculation.depth);
    info["speculative_num_steps_auto"] = speculation.automatic;
    info["speculative_eagle_topk"] = if_on(1);
    info["speculative_num_draft_tokens"] = if_on(speculation.depth + 1);
}

Json internal_state(const EngineStats& stats, const Speculation& speculation) {
    Json state = {{"last_gen_throughput", stats.tokens_per_second}};
    if (speculation.method != DraftMethod::none) {
        state["avg_spec_accept_length"] = stats.drafts.accept_length();
        state["spec_accept_rate"] = stats.drafts.accept_rate();
        Json& by_depth = state["spec_accept_rate_by_depth"] = Json::array();
        for (int index = 0; index < stats.drafts.deepest(); ++index) {
            by_depth.push_back(stats.drafts.accept_rate(index));
        }
    }
    return state;
}

std::int64_t used_tokens(const EngineStats& stats, const Capacity& capacity) {
    return std::int64_t{stats.used_pages} * capacity.page_size;
}

}  // namespace

std::string server_info(const ServedModel& model) {
    const Capacity& capacity = model.engines.capacity();
    Json info = {{"model_path", model.card.path},
                 {"tokenizer_path", model.card.path},
                 {"served_model_name", model.name},
                 {"context_length", capacity.context_length},
                 {"max_total_num_tokens", capacity.pages * capacity.page_size},
                 {"page_size", capacity.page_size},
                 {"max_running_requests", capacity.max_running},
                 {"chunked_prefill_size", capacity.chunk_size},
                 {"tp_size", model.layout.tp},
                 {"dp_size", model.engines.size()},
                 {"ep_size", model.layout.ep},
                 {"enable_dp_attention", model.layout.dp_attention}};
    add_speculation(capacity.speculation, info);
    for (int replica = 0; replica < model.engines.size(); ++replica) {
        info["internal_states"].push_back(
            internal_state(model.engines[replica].stats(), capacity.speculation));
    }
    return to_text(info);
}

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

}  // namespace halfbyte::sglang
