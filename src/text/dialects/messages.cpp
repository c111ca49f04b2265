#include "text/dialects/messages.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include "text/jinja/json_reader.h"
#include "text/jinja/json_writer.h"

namespace halfbyte {

std::string_view text_member(const Json& object, std::string_view key) {
    const auto member = object.find(key);
    return member != object.end() && member->is_string() ? member->get_ref<const std::string&>()
                                                         : std::string_view();
}

std::string python_json(const Json& value, bool sort_keys) {
    return jinja::to_json_text(jinja::from_json(value), {.sort_keys = sort_keys});
}

std::vector<std::size_t> calls_of_results(std::span<const Json> turn) {
    const auto calls = turn[0].find("tool_calls");
    if (calls == turn[0].end() || calls->empty() || text_member(turn[0], "role") != "assistant") {
        return {};
    }
    std::multimap<std::string_view, std::size_t> unanswered;
    for (const Json& call : *calls) {
        unanswered.emplace(text_member(call, "id"), unanswered.size());
    }

    std::vector<std::size_t> places;
    for (const Json& result : turn.subspan(1)) {
        if (text_member(result, "role") != "tool") {
            break;
        }
        const std::string_view id = text_member(result, "tool_call_id");
        const auto call = unanswered.lower_bound(id);
        if (call != unanswered.end() && call->first == id) {
            places.push_back(call->second);
            unanswered.erase(call);
        } else {
            places.push_back(std::min(places.size(), calls->size() - 1));
        }
    }
    return places;
}

}  // namespace halfbyte
