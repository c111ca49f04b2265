#include "toolkit/selftest/timed_case.h"

namespace halfbyte {
namespace {

using enum WeightFormat;

constexpr int kHidden = 6144;
constexpr int kVocab = 154'880;
constexpr MoeSizes kMoe = {.hidden = kHidden, .expert_width = 256, .experts = 256, .top_k = 8};
constexpr AttentionSizes kAttention = {
    .heads = 8, .latent_width = 512, .rope_width = 64, .selected = 2048};
constexpr IndexerSizes kIndexer = {.heads = 32, .width = 128, .top_k = 2048};

constexpr int kAttentionDepth = 8192;
constexpr int kIndexerDepth = 32'767;

// More rows than this are a prompt's. Fewer are taken for a row of each of so many sequences.
constexpr int kMostDecodeRows = 512;

TimedCase q_a_proj(WeightFormat format, int rows) {
    return timed_linear(fmt::format("q_a_proj {}", name_of(format)), rows, {format, 2048, kHidden});
}

TimedCase o_proj(WeightFormat format, int rows) {
    return timed_linear(fmt::format("o_proj {}", name_of(format)), rows, {format, kHidden, 2048});
}

TimedCase moe(int rows, int experts = kMoe.experts) {
    MoeSizes sizes = kMoe;
    sizes.experts = experts;
    return timed_moe(fmt::format("MoE MXFP4, {} of {} experts", sizes.top_k, experts), rows, sizes);
}

TimedCase attention(int rows, int sequences) {
    return timed_attention(fmt::format("attention FP8, {} keys", kAttention.selected),
                           {rows, sequences, kAttentionDepth}, kAttention);
}

TimedCase indexer(int rows, int sequences, int depth = kIndexerDepth) {
    return timed_indexer(fmt::format("indexer FP8, {} keys", depth + 1), {rows, sequences, depth},
                         kIndexer);
}

TimedCase sampler(int rows) {
    return timed_sampler(fmt::format("sampler, {} tokens", kVocab), rows, kVocab);
}

TimedCase exchange(int rows) {
    return timed_exchange(fmt::format("exchange of {} ranks, no links", CaseDevice::kRanks), rows,
                          kHidden);
}

}  // namespace

std::vector<TimedCase> glm_decode_cases() {
    constexpr int kFewExperts = 32;  // which 64 rows load as 512 would load all
    return {q_a_proj(bf16, 1),    o_proj(fp8, 6),  o_proj(bf16, 128), moe(1, kFewExperts),
            moe(64, kFewExperts), attention(1, 1), attention(32, 1),  indexer(1, 1),
            sampler(6),           exchange(6),     exchange(64)};
}

std::vector<TimedCase> glm_prefill_cases() {
    constexpr int kRows = 2048;
    std::vector<TimedCase> cases = {q_a_proj(bf16, kRows),
                                    o_proj(fp8, kRows),
                                    moe(kRows),
                                    attention(kRows, 1),
                                    indexer(kRows, 1, kAttentionDepth - 1),
                                    exchange(kRows)};
    for (TimedCase& timed_case : cases) {
        timed_case.name.insert(0, "prefill: ");
    }
    return cases;
}

std::vector<TimedCase> glm_cases_with_rows(int rows) {
    const int sequences = rows <= kMostDecodeRows ? rows : 1;
    return {q_a_proj(bf16, rows),     q_a_proj(fp8, rows), o_proj(bf16, rows),
            o_proj(fp8, rows),        moe(rows),           attention(rows, sequences),
            indexer(rows, sequences), sampler(rows),       exchange(rows)};
}

}  // namespace halfbyte
