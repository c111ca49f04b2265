#include "cli/speculation_flags.h"

#include <algorithm>

#include "base/log.h"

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

std::optional<int> fixed_depth(const SpeculationOptions& options) {
    if (!options.draft_tokens) {
        return options.steps;
    }
    const int depth = options.steps.value_or(std::min(*options.draft_tokens - 1, kMaxDrafts));
    if (*options.draft_tokens != depth + 1) {
        log_warning("--speculative-num-draft-tokens is {}, but a chain of {} drafts verifies {}",
                    *options.draft_tokens, depth, depth + 1);
    }
    return depth;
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

Speculation choose_speculation(const SpeculationOptions& options, bool has_mtp_layer) {
    const std::optional<int> depth = fixed_depth(options);
    const DraftMethod method =
        options.method.value_or(has_mtp_layer || depth ? DraftMethod::mtp : DraftMethod::none);
    if (method == DraftMethod::none) {
        return {};
    }
    if (method == DraftMethod::mtp && !has_mtp_layer) {
        fail(
            "the checkpoint has no MTP layer to draft with; --speculative-algorithm NGRAM works "
            "with any model");
    }

    log_info("Speculation: {}, {}", method == DraftMethod::mtp ? "the MTP layer" : "n-grams",
             depth ? fmt::format("{} draft(s) a step", *depth) : "depth chosen for each step");
    return {.method = method, .depth = depth.value_or(kMaxDrafts), .automatic = !depth};
}

}  // namespace halfbyte
