#include "runtime/loading/speculation_options.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"

namespace halfbyte {
namespace {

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
