#include <algorithm>
#include <array>
#include <numeric>

#include "device/check/case_inputs.h"
#include "device/check/op_cases.h"
#include "device/check/varied_sample.h"

namespace halfbyte {
namespace {

OpCase score_case(int vocab) {
    const auto prepare = [=](Backend& backend) -> RunRows {
        const Floats logits = CaseInputs(backend).floats(4, vocab, 12);
        const auto picks = backend.constant(std::vector<op::Pick>(4, {.target = vocab - 1}), 1);
        return [=, &backend](int first, int count) {
            const auto output = backend.allocate<op::Picked>(count);
            backend.run(op::Sample{.logits = logits.row_range(first, count),
                                   .picks = picks.row_range(first, count),
                                   .output = output});
            std::vector<float> results;
            for (const op::Picked& picked : backend.download(output)) {
                results.push_back(picked.token.logprob);
            }
            return results;
        };
    };
    return {fmt::format("score among {} tokens", vocab), 4, 3e-7, false, prepare};
}

/// The vectorised searches must skip no token that the plain ones would pick.
OpCase sample_case(int vocab, float spread) {
    constexpr int kRows = 96;
    const auto prepare = [=](Backend& backend) -> RunRows {
        CaseInputs make(backend);
        const int words = (vocab + 31) / 32;
        std::vector<op::Pick> picks(kRows);
        for (int i = 0; i < kRows; ++i) {
            picks[i] = {.request_slot = op::kNoRequestSlot,
                        .temperature = std::array{1.0F, 0.6F, 0.0F, 2.0F}[i % 4],
                        .top_k = std::array{0, 0, 0, 3, 100}[i % 5],
                        .top_p = std::array{1.0F, 0.9F, 0.3F}[i % 3],
                        .min_p = i % 7 == 0 ? 0.2F : 0,
                        .seed = static_cast<std::uint64_t>(i),
                        .top_logprobs = 3,
                        .first_mask_word = i < kRows / 2 ? op::kNoMask : i % 2 * words};
        }

        // One mask leaves most tokens, and one fewer than a top-k of 100 asks for.
        std::vector<std::uint32_t> masks(2 * words);
        for (int i = 0; i < words; ++i) {
            masks[i] = i % 3 == 0 ? ~0U : 0x9E3779B9U * i;
            masks[words + i] = i % 5 == 0 ? 0x10021 : 0;
        }
        const auto device_masks = backend.constant(masks, 1);
        const op::Sample all = {make.batch({0}), make.floats(kRows, vocab, spread),
                                backend.constant(picks, 1)};
        return [=, &backend](int first, int count) {
            op::Sample some = {all.batch, all.logits.row_range(first, count),
                               all.picks.row_range(first, count)};
            some.output = backend.allocate<op::Picked>(count);
            some.masks = device_masks;
            backend.run(some);
            std::vector<float> ids;
            for (const op::Picked& picked : backend.download(some.output)) {
                ids.insert(ids.end(), {1.0F * picked.token.id, 1.0F * picked.top[2].id});
            }
            return ids;
        };
    };
    return {fmt::format("sample among {} tokens within {}", vocab, spread), kRows, 0, false,
            prepare};
}

/// A GPU cuts so long a row into chunks.
OpCase varied_sample_case(int rows, int vocab) {
    const auto prepare = [=](Backend& backend) -> RunRows {
        return [all = varied_sample(backend, rows, vocab), &backend](int first, int count) {
            op::Sample some = all;
            some.logits = all.logits.row_range(first, count);
            some.picks = all.picks.row_range(first, count);
            some.output = all.output.first_rows(count);
            backend.run(some);
            std::vector<float> ids;
            for (const op::Picked& picked : backend.download(some.output)) {
                ids.insert(ids.end(), {picked.finite ? 1.0F * picked.token.id : -1,
                                       1.0F * picked.top[0].id, 1.0F * picked.top.back().id});
            }
            return ids;
        };
    };
    return {fmt::format("sample in every way among {} tokens", vocab), rows, 0, false, prepare};
}

std::vector<float> sample_with_penalties(Backend& backend, CaseInputs& make, int first, int count) {
    constexpr int kVocab = 300;
    constexpr int kLength = 600;
    constexpr int kTries = 4;
    std::vector<TokenId> history(kLength + CaseInputs::kPageSize);
    for (int i = 0; i < std::ssize(history); ++i) {
        history[i] = i * i % 283;
    }
    std::vector<op::Pick> picks;
    for (int i = first * kTries; i < (first + count) * kTries; ++i) {
        picks.push_back({.prompt_length = 50 * (i % 13),
                         .repetition_penalty = i % 2 == 0 ? 1 : 3.0F,
                         .frequency_penalty = i % 3 == 0 ? -0.7F : 0,
                         .presence_penalty = i % 5 == 0 ? 2.0F : 0,
                         .first_bias = 1,
                         .biases = i % 7 < 2 ? 3 : 0,
                         .temperature = i % 4 < 2 ? 0 : 0.5F,
                         .seed = static_cast<std::uint64_t>(i)});
    }
    std::vector<float> logits = backend.download(make.floats(kSmallCaseRows * kTries, kVocab, 2));
    logits[5 * kVocab + 270] = kNan;
    logits[9 * kVocab + 3] = -kInfinity;

    const op::Sample args = {
        .batch = make.batch({kLength}),
        .logits = backend.constant(logits, kVocab).row_range(first * kTries, count * kTries),
        .picks = backend.constant(picks, 1),
        .biases = backend.constant<LogitBias>({{1, 99}, {290, 1.5F}, {4, -9}, {290, 1.5F}}, 1),
        .history = backend.constant(history, 1),
        .output = backend.allocate<op::Picked>(count * kTries)};
    backend.run(args);
    std::vector<float> ids;
    for (const op::Picked& picked : backend.download(args.output)) {
        ids.push_back(picked.finite ? static_cast<float>(picked.token.id) : -1);
    }
    return ids;
}

}  // namespace

std::vector<OpCase> sampler_cases() {
    std::vector<OpCase> cases;
    cases.push_back(small_case("sample with penalties and biases", 0, sample_with_penalties));
    cases.push_back(sample_case(1003, 9));
    cases.push_back(sample_case(1003, 0));
    cases.push_back(varied_sample_case(16, 9000));
    cases.push_back(score_case(5));
    cases.push_back(score_case(30'011));
    return cases;
}

}  // namespace halfbyte
