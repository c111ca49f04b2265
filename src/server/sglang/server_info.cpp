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

}  // namespace halfbyte::sglang
