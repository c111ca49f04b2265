#pragma once

#include <condition_variable>
#include <limits>
#include <mutex>
#include <string_view>
#include <vector>

#include "engine/replicas.h"
#include "runtime/served_model.h"
#include "support/blocking_executor.h"
#include "text/tokenizer/tokenizer.h"

namespace halfbyte {

inline constexpr const char* kTinyModel = "tests/fixtures/models/glm-bf16";
inline constexpr TokenId kEndToken = 320;
inline constexpr TokenId kSpecialToken = 322;  // <sop>
inline constexpr TokenId kUnusedId = 380;      // in the model's vocabulary, but not the tokenizer's

const Tokenizer& tiny_tokenizer();

/// One token for each byte.
std::vector<TokenId> spell(std::string_view bytes);

/// Continues every prompt with the same script, then with end tokens. Its drafts are right.
class ScriptedExecutor : public BlockingExecutor {
public:
    static constexpr Capacity kCapacity{.vocab_size = 384,
                                        .context_length = 60'000,
                                        .page_size = 4,
                                        .pages = 16'000,
                                        .max_running = 2,
                                        .chunk_size = 16};
    enum class Fault { none, not_finite, throws };

    /// No float is this value in a few decimal digits.
    static float logprob_at(int position) { return -static_cast<float>(position) / 7; }

    explicit ScriptedExecutor(const Speculation& speculation = {}) {
        capacity_.speculation = speculation;
    }

    Capacity capacity() const override { return capacity_; }
    StepOutput run_step(const StepPlan& plan) override;

    void say(std::vector<TokenId> script);
    void inject(Fault fault);

    /// Call it before the first step.
    void claim_step_seconds(double seconds) { step_seconds_ = seconds; }

    /// Blocks inside the step that follows `steps` more, until `resume`.
    void pause_after(int steps);
    void wait_until_paused();
    void resume() { pause_after(std::numeric_limits<int>::max()); }

    /// Of each request, in the order of their first tokens.
    std::vector<Sampling> samplings();

private:
    OutputEntry run_entry(const PlanEntry& entry);
    ScoredToken token_at(const PlanEntry& entry, int position) const;

    Capacity capacity_ = kCapacity;
    double step_seconds_ = 0;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::vector<TokenId> script_;
    Fault fault_ = Fault::none;
    int steps_left_ = std::numeric_limits<int>::max();
    bool paused_ = false;
    std::vector<Sampling> samplings_;
};

/// The real engine and tokenizer around a scripted executor.
struct ScriptedModel {
    ScriptedModel() : ScriptedModel(std::make_unique<ScriptedExecutor>()) {}
    explicit ScriptedModel(std::unique_ptr<ScriptedExecutor> owned,
                           const EngineOptions& options = {.max_queued = 2})
        : executor(*owned), engines(std::move(owned), options) {}
    ~ScriptedModel() { executor.resume(); }

    ScriptedExecutor& executor;
    Replicas engines;
    ServedModel served{.name = "org/tiny",
                       .engines = engines,
                       .tokenizer = tiny_tokenizer(),
                       .defaults = {.sampling = {.temperature = 0.5F, .top_k = 40, .top_p = 0.75F},
                                    .stop_tokens = {kEndToken}}};
};

}  // namespace halfbyte
