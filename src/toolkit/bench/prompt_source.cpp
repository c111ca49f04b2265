#include "toolkit/bench/prompt_source.h"

#include "base/json_fields.h"

namespace halfbyte::bench {

std::string PromptSource::describe() const {
    if (dataset.empty()) {
        return "random tokens";
    }
    return fmt::format("{} from {}", kind == "sharegpt" ? "ShareGPT" : kind, dataset);
}

std::optional<std::string> PromptSource::caveat(std::optional<double> accept_length) const {
    if (!dataset.empty() || !accept_length) {
        return std::nullopt;
    }
    return fmt::format(
        "The prompts were random tokens, but the server drafts: on real text its accept length "
        "of {:.2f} will differ, and with it the speed and the price. Give bench a --dataset",
        *accept_length);
}

void PromptSource::write(Json& object) const {
    object["prompts"] = kind;
    object["dataset"] = dataset.empty() ? Json() : Json(dataset);
}

PromptSource PromptSource::read(const Json& object) {
    return {field_or<std::string>(object, "prompts", "random"),
            field_or<std::string>(object, "dataset")};
}

}  // namespace halfbyte::bench
