#include "device/check/varied_sample.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/counter_rng.h"
#include "base/rounding.h"
#include "device/check/case_inputs.h"

namespace halfbyte {
namespace {

constexpr int kVariedHistory = 200;
constexpr int kVariedBiases = 70;

float varied_logit(int row, TokenId id, int vocab_size) {
    if (row % 23 == 9 && id == vocab_size - 1 - row % vocab_size) {
        return std::array{kNan, kInfinity, -kInfinity}[row / 23 % 3];
    }
    const double uniform = CounterRng(row).uniform(id);
    const std::array shapes = {
        -2 * std::log(uniform),          // a few likely tokens
        3 * uniform,                     // none
        std::floor(-std::log(uniform)),  // ties
        9 * uniform - 40,
    };
    return static_cast<float>(shapes[row % shapes.size()]);
}

op::Pick varied_pick(int row, int vocab_size) {
    const int mask_words = divide_up(vocab_size, 32);
    return {.target = row % 11 == 5 ? row * 7919 % vocab_size : op::kNoTarget,
            .request_slot = op::kNoRequestSlot,
            .prompt_length = kVariedHistory / 2,
            .repetition_penalty = row % 9 == 1 ? 1.5F : 1,
            .frequency_penalty = row % 13 == 3 ? -4.0F : 0,
            .first_bias = 1,
            .biases = row % 17 == 2 ? kVariedBiases - 1 : 0,
            .temperature = std::array{1.0F, 0.6F, 0.0F, 2.0F, 1.0F}[row % 5],
            .top_k = std::array{0, 40, 0, 3, 0, 0, 300}[row % 7],
            .top_p = std::array{0.3F, 0.95F, 1.0F}[row % 3],
            .min_p = row % 19 == 8 || row % 19 == 14 ? 0.6F : 0,
            .seed = static_cast<std::uint64_t>(row),
            .choice = row % 2,
            .top_logprobs = std::array{3, 0, 0, kMaxTopLogprobs, 0, 1, 0, 0, 0}[row % 9],
            .first_mask_word = row % 13 == 6 || row % 13 == 7 ? row % 2 * mask_words : op::kNoMask};
}

/// One that leaves most tokens, and one that leaves few.
std::vector<std::uint32_t> varied_masks(int vocab_size) {
    const int words = divide_up(vocab_size, 32);
    std::vector<std::uint32_t> masks(2 * words);
    for (int i = 0; i < words; ++i) {
        masks[i] = 0x9E3779B9U * (i + 1);
        masks[words + i] = i % 5 == 0 ? 0x80010021 : 0;
    }
    return masks;
}

}  // namespace

op::Sample varied_sample(Backend& backend, int rows, int vocab_size, const op::Peers& peers,
                         int member) {
    const int width =
        peers.count == 1 ? vocab_size : round_up(divide_up(vocab_size, peers.count), 32);
    std::vector<float> logits;
    std::vector<op::Pick> picks;
    for (int row = 0; row < rows; ++row) {
        for (TokenId id = member * width; id < (member + 1) * width; ++id) {
            logits.push_back(id < vocab_size ? varied_logit(row, id, vocab_size) : kNan);
        }
        picks.push_back(varied_pick(row, vocab_size));
    }

    // Tokens from all over the vocabulary, some of them twice or more.
    const auto some_token = [&](int i) {
        return static_cast<TokenId>(CounterRng(0).bits(i % 61) % vocab_size);
    };
    std::vector<TokenId> history(kVariedHistory + CaseInputs::kPageSize);
    for (int i = 0; i < std::ssize(history); ++i) {
        history[i] = some_token(i * i);
    }
    std::vector<LogitBias> biases(kVariedBiases);
    for (int i = 0; i < kVariedBiases; ++i) {
        biases[i] = {some_token(i), 0.3F * static_cast<float>(i - 9)};
    }

    return {.batch = CaseInputs(backend).batch({kVariedHistory}),
            .logits = backend.constant(logits, width),
            .picks = backend.constant(picks, 1),
            .biases = backend.constant(biases, 1),
            .history = backend.constant(history, 1),
            .output = backend.allocate<op::Picked>(rows),
            .masks = backend.constant(varied_masks(vocab_size), 1),
            .peers = peers,
            .vocab_size = vocab_size};
}

std::optional<std::string> find_wrong_pick(std::span<const op::Picked> got,
                                           std::span<const op::Picked> wanted) {
    const auto is_close = [](const TokenLogprob& one, const TokenLogprob& other) {
        return one == other || (one.id == other.id && std::abs(one.logprob - other.logprob) < 1e-5);
    };
    for (std::size_t row = 0; row < wanted.size(); ++row) {
        const op::Picked& one = got[row];
        const op::Picked& other = wanted[row];
        if (one.finite != other.finite) {
            return fmt::format("row {} is taken for {}", row, one.finite ? "finite" : "broken");
        }
        if (!is_close(one.token, other.token)) {
            return fmt::format("row {} has token {} at {}, not {} at {}", row, one.token.id,
                               one.token.logprob, other.token.id, other.token.logprob);
        }
        if (!std::ranges::equal(one.top, other.top, is_close)) {
            return fmt::format("row {} has wrong top log-probabilities", row);
        }
    }
    return std::nullopt;
}

}  // namespace halfbyte
