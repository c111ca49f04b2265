#pragma once

// The one request type, which every protocol, the library and the terminal make. What is wrong in
// one throws InvalidRequest.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/constraint.h"
#include "base/function_ref.h"
#include "base/requester.h"
#include "base/sampling.h"
#include "runtime/invalid_request.h"
#include "runtime/served_model.h"
#include "text/grammar/output_rules.h"
#include "text/output/output_parser.h"

namespace halfbyte {

/// `choices` continuations of each prompt.
struct GenerationRequest {
    std::vector<std::vector<TokenId>> prompts;
    int choices = 1;
    Sampling sampling;
    std::optional<int> max_tokens;  // without it, up to the context length
    int min_tokens = 0;             // none of these is a stop token, or part of a stop string
    std::vector<TokenId> stop_tokens;
    std::vector<std::string> stop_strings;  // none may be empty
    bool skip_special_tokens = true;
    bool score_prompt = false;
    ParserRules parser;

    /// What the output must follow. A `GrammarCompiler` turns them into `constraint`, on a thread
    /// of the caller's choice, before the request runs.
    std::optional<OutputRules> rules;
    std::shared_ptr<const Constraint> constraint;

    std::optional<int> replica;  // without it, they are routed

    /// Of each prompt, or none. Only prompts with the same one share cached pages.
    std::vector<std::string> cache_scopes;

    Requester requester;
};

/// What is not set follows the model's generation_config.json, and the seed is then random.
struct SamplingParams {
    std::optional<double> temperature;
    std::optional<double> top_p;
    std::optional<double> min_p;
    std::optional<int> top_k;  // 0 and -1 are off
    std::optional<double> repetition_penalty;
    std::optional<double> frequency_penalty;
    std::optional<double> presence_penalty;
    std::optional<std::uint64_t> seed;
    std::vector<std::string> stop;
    bool ignore_eos = false;
};

/// With no prompt yet. A refusal puts `prefix` before the parameter's name.
GenerationRequest make_request(const ServedModel& model, SamplingParams params = {},
                               std::string_view prefix = "");

/// Runs `tokenize` with the most tokens that are worth counting, and blames `field` if there are
/// more. So a refusal has the exact count, unless the prompt is far too long.
std::vector<TokenId> tokenize_within_reason(
    const ServedModel& model, std::string_view field,
    FunctionRef<std::vector<TokenId>(std::size_t at_most)> tokenize);

/// Adds a raw prompt, and checks the lengths.
void add_prompt(GenerationRequest& request, const ServedModel& model, std::string_view text,
                std::string_view prompt_field = "prompt",
                std::string_view max_tokens_field = "max_tokens");

/// Refuses a prompt that is empty, or that leaves no room for the output.
void check_lengths(const GenerationRequest& request, const ServedModel& model,
                   std::string_view prompt_field, std::string_view max_tokens_field);

}  // namespace halfbyte
