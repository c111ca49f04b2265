#include "support/scripted_model.h"

#include <utility>

namespace halfbyte {
namespace {

/// The token is the likeliest. Next come ids that have no token, and so all have the same name.
ScoredToken score(TokenId id, int position, int alternatives) {
    ScoredToken token{id, ScriptedExecutor::logprob_at(position)};
    for (int rank = 0; rank < alternatives; ++rank) {
        token.top.push_back(
            {rank == 0 ? id : kUnusedId - rank, token.logprob - static_cast<float>(rank)});
    }
    return token;
}

}  // namespace

const Tokenizer& tiny_tokenizer() {
    static const Tokenizer tokenizer(kTinyModel);
    return tokenizer;
}

std::vector<TokenId> spell(std::string_view bytes) {
    std::vector<TokenId> ids;
    for (const char& byte : bytes) {
        TokenId id = 0;
        while (tiny_tokenizer().bytes_of(id) != std::string_view(&byte, 1)) {
            ++id;
        }
        ids.push_back(id);
    }
    return ids;
}

StepOutput ScriptedExecutor::run_step(const StepPlan& plan) {
    std::unique_lock lock(mutex_);
    paused_ = steps_left_ == 0;
    changed_.notify_all();
    changed_.wait(lock, [this] { return steps_left_ > 0; });
    --steps_left_;
    if (fault_ == Fault::throws) {
        fail("the device is gone");
    }
    StepOutput output;
    output.seconds = step_seconds_;
    for (const PlanEntry& entry : plan.entries) {
        output.entries.push_back(run_entry(entry));
    }
    return output;
}

OutputEntry ScriptedExecutor::run_entry(const PlanEntry& entry) {
    const int alternatives = entry.sampling->top_logprobs;
    OutputEntry result{.finite = fault_ != Fault::not_finite};
    int position = entry.start + entry.first_scored_row;
    for (const TokenId target : entry.targets) {
        result.scores.push_back(score(target, ++position, alternatives));
    }
    if (entry.samples) {
        position = entry.end() - entry.drafts;
        if (position == entry.prompt_length) {
            samplings_.push_back(*entry.sampling);
        }
        for (; position <= entry.end() + entry.next_drafts; ++position) {
            (position <= entry.end() ? result.sampled : result.drafts)
                .push_back(token_at(entry, position));
        }
    }
    return result;
}

ScoredToken ScriptedExecutor::token_at(const PlanEntry& entry, int position) const {
    const int said = position - entry.prompt_length;
    const TokenId id = said < std::ssize(script_) ? script_[said] : kEndToken;
    return score(id, position, entry.sampling->top_logprobs);
}

void ScriptedExecutor::say(std::vector<TokenId> script) {
    const std::lock_guard lock(mutex_);
    script_ = std::move(script);
}

void ScriptedExecutor::inject(Fault fault) {
    const std::lock_guard lock(mutex_);
    fault_ = fault;
}

void ScriptedExecutor::pause_after(int steps) {
    const std::lock_guard lock(mutex_);
    steps_left_ = steps;
    paused_ = false;
    changed_.notify_all();
}

void ScriptedExecutor::wait_until_paused() {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, std::chrono::minutes(1), [this] { return paused_; })) {
        fail("the engine never reached the pause");
    }
}

std::vector<Sampling> ScriptedExecutor::samplings() {
    const std::lock_guard lock(mutex_);
    return samplings_;
}

}  // namespace halfbyte
