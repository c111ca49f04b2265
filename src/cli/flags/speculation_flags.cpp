#include "cli/flags/model_flags.h"

namespace halfbyte {
namespace {

Flag steps_flag(std::optional<int>& steps) {
    const auto set = [&steps](const std::string& text) {
        steps =
            text == "auto" ? std::nullopt : std::optional(Range<int>{1, kMaxDrafts}.parse(text));
    };
    return {"--speculative-num-steps", "N|auto",
            "Drafts a step, 1 to 8. auto picks what is fastest, down to none", "auto", set};
}

Flag branching_flag() {
    const auto set = [](const std::string& text) {
        if (Range<int>{}.parse(text) > 1) {
            fail("is {}, which asks for a tree of drafts; only a chain is supported, with 1", text);
        }
    };
    return {"--speculative-eagle-topk", "N", "Drafts are a chain, so only 1", "1", set};
}

}  // namespace

Flags speculation_flags(SpeculationOptions& options) {
    return {
        choice_flag("--speculative-algorithm", options.method,
                    {{"auto", std::nullopt},
                     {"none", DraftMethod::none},
                     {"EAGLE", DraftMethod::mtp},
                     {"NEXTN", DraftMethod::mtp},
                     {"NGRAM", DraftMethod::ngram}},
                    "EAGLE and NEXTN draft with the checkpoint's MTP layer, as auto does if there "
                    "is one. NGRAM drafts from the text so far"),
        steps_flag(options.steps),
        branching_flag(),
        number_flag("--speculative-num-draft-tokens", options.draft_tokens, {.least = 2},
                    "Rows verified: the steps, and one"),
    };
}

}  // namespace halfbyte
