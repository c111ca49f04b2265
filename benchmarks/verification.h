#pragma once

#include <random>

#include "cli/local_model.h"
#include "engine/rank.h"

namespace halfbyte {

/// Steps that verify five drafts after a short prompt.
class Verification {
public:
    static constexpr int kRows = 6;

    struct Step {
        double seconds = 0;
        double distinct_bytes = 0;  // of the weights that its rows read
    };

    /// Loads the model twice: to time it, and to see which experts its rows choose.
    Verification(const std::filesystem::path& folder, const ModelOptions& options, int threads);

    Step run(std::mt19937& random);

private:
    double distinct_bytes(const std::vector<TokenId>& tokens);

    ModelConfig config_;
    Checkpoint checkpoint_;
    Rank rank_;

    std::unique_ptr<Backend> backend_;
    Weights weights_;
    Activations activations_;
    KvCache cache_;
};

}  // namespace halfbyte
