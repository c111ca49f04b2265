#include "toolkit/gpu_kit/same_bits.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <optional>

#include "base/error.h"
#include "runtime/generation.h"
#include "runtime/local_model.h"
#include "toolkit/common/percentile.h"

namespace halfbyte::kit {
namespace {

// Not of the mean: in a random model, rounding flips some near ties among experts and keys, and
// those tokens are far off on any device.
constexpr double kMostMedianError = 0.12;

constexpr int kCacheTokens = 32'768;
constexpr std::string_view kPromptText =
    "Mia has 23 apples. She buys 14 more. How many apples does she have now? Tom has 8 boxes with "
    "6 pens in each. He gives away 5 pens. How many pens does he have left? ";

/// Prompts of many lengths, so that they end in different chunks. Every other answer is sampled.
std::vector<GenerationRequest> requests_for(const ServedModel& model,
                                            const SameBitsOptions& options) {
    const std::vector<TokenId> text = model.tokenizer.encode(kPromptText, false);
    std::vector<GenerationRequest> requests;
    for (int i = 0; i < options.requests; ++i) {
        std::vector<TokenId> prompt(5 + 13 * (i % 16));
        for (std::size_t position = 0; position < prompt.size(); ++position) {
            prompt[position] = text[(i + position) % text.size()];
        }
        requests.push_back({
            .prompts = {prompt},
            .sampling = {.temperature = i % 2 == 0 ? 0 : 0.8F,
                         .top_p = 0.9F,
                         .seed = static_cast<std::uint64_t>(i),
                         .top_logprobs = 2},
            .max_tokens = options.max_tokens,
            .score_prompt = true,
        });
    }
    return requests;
}

/// A loaded model, and the requests for it.
class Serving {
public:
    Serving(const ModelOptions& model, const SameBitsOptions& options)
        : local_(model), model_(local_.served()), requests_(requests_for(model_, options)) {}

    Answers alone() {
        Answers answers;
        for (const GenerationRequest& request : requests_) {
            Generation generation(model_, request);
            answers.push_back(read_to_end(generation));
        }
        return answers;
    }

    Answers in_a_crowd() {
        std::list<Generation> generations;
        for (const GenerationRequest& request : requests_) {
            generations.emplace_back(model_, request);
        }
        Answers answers;
        for (Generation& generation : generations) {
            answers.push_back(read_to_end(generation));
        }
        return answers;
    }

    const DraftCounts& drafts() const { return drafts_; }

private:
    Answer read_to_end(Generation& generation) {
        Answer answer;
        while (!generation.done()) {
            for (const Delta& delta : generation.wait()) {
                if (delta.finish == Finish::error) {
                    fail("a request failed: {}", delta.error);
                }
                if (delta.prompt_scores) {
                    answer.prompt = *delta.prompt_scores;
                }
                std::ranges::transform(delta.tokens, std::back_inserter(answer.output),
                                       &OutputToken::score);
                drafts_ += delta.drafts;
            }
        }
        return answer;
    }

    LocalModel local_;
    ServedModel model_;
    std::vector<GenerationRequest> requests_;
    DraftCounts drafts_;
};

std::optional<std::string> first_difference(const std::vector<ScoredToken>& got,
                                            const std::vector<ScoredToken>& wanted) {
    if (got.size() != wanted.size()) {
        return fmt::format("it has {} tokens, not {}", got.size(), wanted.size());
    }
    const auto [ours, theirs] = std::ranges::mismatch(got, wanted);
    if (ours == got.end()) {
        return std::nullopt;
    }
    return fmt::format("token {} is {} at {}, not {} at {}, or has other alternatives",
                       ours - got.begin(), ours->id, ours->logprob, theirs->id, theirs->logprob);
}

}  // namespace

Check compare_bits(std::string name, const Answers& got, const Answers& wanted) {
    std::size_t tokens = 0;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
        for (const auto& [part, part_name] :
             {std::pair{&Answer::prompt, "prompt"}, std::pair{&Answer::output, "output"}}) {
            if (const auto difference = first_difference(got.at(i).*part, wanted[i].*part)) {
                return {std::move(name), false,
                        fmt::format("In the {} of request {}, {}", part_name, i, *difference)};
            }
            tokens += (wanted[i].*part).size();
        }
    }
    return {std::move(name), tokens > 0, fmt::format("{} tokens have the same bits", tokens)};
}

Check compare_roughly(std::string name, const Answers& got, const Answers& wanted) {
    std::vector<double> errors;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
        for (std::size_t at = 0; at < wanted[i].prompt.size(); ++at) {
            errors.push_back(
                std::abs(got.at(i).prompt.at(at).logprob - wanted[i].prompt[at].logprob));
            if (!std::isfinite(errors.back())) {
                return {std::move(name), false,
                        fmt::format("In the prompt of request {}, token {} has no number", i, at)};
            }
        }
    }
    const double error = median(errors);
    return {std::move(name), error <= kMostMedianError,
            fmt::format("The median error of {} log-probabilities is {:.3f}, and {} is allowed",
                        errors.size(), error, kMostMedianError)};
}

void check_same_bits(const SameBitsOptions& options,
                     const std::function<void(const Check&)>& on_check) {
    ModelOptions plain = options.model;
    plain.tuning_table = "none";
    plain.sizing.max_running = options.requests;
    plain.sizing.max_total_tokens = kCacheTokens;
    plain.speculation.method = DraftMethod::none;

    ModelOptions reference = plain;
    reference.device = Device::reference;
    reference.ranks = {};

    ModelOptions drafting = plain;
    drafting.speculation = {.method = DraftMethod::mtp, .steps = 2};
    drafting.sizing.chunk_size = 23;
    drafting.sizing.page_size = 4;

    const Answers expected = Serving(reference, options).alone();
    std::optional<Serving> serving(std::in_place, plain, options);
    const Answers alone = serving->alone();
    on_check(compare_roughly("alone, against the reference", alone, expected));
    on_check(compare_bits("in a crowd, against alone", serving->in_a_crowd(), alone));

    serving.emplace(drafting, options);
    Check check =
        compare_bits("with MTP and small chunks, against alone", serving->in_a_crowd(), alone);
    const DraftCounts& drafts = serving->drafts();
    check.passed &= drafts.total_drafted() > 0;
    check.detail += fmt::format("; {} of {} drafts were accepted", drafts.total_accepted(),
                                drafts.total_drafted());
    on_check(check);
}

}  // namespace halfbyte::kit
