#include "scheduler/mask_job.h"

#include <utility>

#include "base/error.h"

namespace halfbyte {

std::optional<MaskResult> MaskJob::recall() const {
    if (auto masks = matcher->recall(tokens, drafts)) {
        return MaskResult{request, std::move(*masks)};
    }
    return std::nullopt;
}

MaskResult MaskJob::run() const {
    try {
        for (const TokenId token : tokens) {
            if (!matcher->advance(token)) {
                return {.request = request, .error = "a token was picked that its mask forbids"};
            }
        }
        return {request, matcher->masks(drafts)};
    } catch (const Error& error) {
        return {.request = request, .error = error.what(), .refusal = std::current_exception()};
    } catch (const std::exception& error) {
        return {.request = request, .error = error.what()};
    }
}

}  // namespace halfbyte
