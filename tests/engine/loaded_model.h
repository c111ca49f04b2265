#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <future>
#include <memory>
#include <vector>

#include "engine/replicas.h"
#include "engine/runner/model_runner.h"

namespace halfbyte {

inline const std::filesystem::path kFixtureModels = "tests/fixtures/models";

inline Speculation mtp(int depth) {
    return {.method = DraftMethod::mtp, .depth = depth};
}

/// With MTP heads, and windows, pools or recurrent states.
inline constexpr std::array kStatefulDrafters = {"glm5-next", "qwen3-5-moe-wide", "deepseek-v4"};

/// A checkpoint in a running engine.
class LoadedModel {
public:
    LoadedModel(const std::filesystem::path& folder, std::unique_ptr<Backend> backend,
                const SizingOptions& sizing, const EngineOptions& options = {})
        : engines_(std::make_unique<ModelRunner>(read_model_config(folder / "config.json"),
                                                 Checkpoint(folder), std::move(backend), sizing),
                   options) {}

    explicit LoadedModel(std::vector<std::unique_ptr<Executor>> executors)
        : engines_(std::move(executors), {}) {}

    Replicas& engines() { return engines_; }

    /// Submits the requests together, and returns each one's updates joined into one.
    std::vector<Update> run(const std::vector<Request>& requests) {
        std::vector<Engine::Submission> submissions;
        std::vector<std::future<Update>> endings;
        for (const Request& request : requests) {
            const auto ending = std::make_shared<std::promise<Update>>();
            endings.push_back(ending->get_future());
            submissions.push_back(
                {request, [ending, all = Update{}](const Update& update, double) mutable {
                     append(update, all);
                     if (update.finish) {
                         ending->set_value(all);
                     }
                 }});
        }
        engines_.submit(std::move(submissions));

        std::vector<Update> results(endings.size());
        std::ranges::transform(endings, results.begin(), &std::future<Update>::get);
        return results;
    }

    Update run(const Request& request) { return run(std::vector{request}).front(); }

    EngineStats stats() const { return engines_.stats(); }

private:
    static void append(const Update& next, Update& all) {
        std::ranges::copy(next.prompt_scores, std::back_inserter(all.prompt_scores));
        std::ranges::copy(next.tokens, std::back_inserter(all.tokens));
        all.cached_tokens = next.cached_tokens;
        all.finish = next.finish;
        all.error = next.error;
    }

    Replicas engines_;
};

}  // namespace halfbyte
