#pragma once

#include "device/gpu/kernels/indexer/products.h"
#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

/// A wave's keys on their way from the cache. While one step is multiplied, the next is loaded, and
/// the pages of the one after that are looked up. Keys past the last repeat it.
template <bool kFp8>
class KeyStream {
public:
    static constexpr int kStride = kWaves / kStepWaves * kStepKeys;

    struct Step {
        std::array<KeyQuarter, kKeysInLane> keys;
        float scale;  // of `scored_key()`
    };

    HALFBYTE_DEVICE KeyStream(const ScoreKeys& args, int first_page, int first_key, int end_key)
        : cache_(args.keys),
          pages_(at(args.batch.page_tables, first_page)),
          page_size_(args.batch.page_size),
          position_(args.batch.first_key + first_key + scored_key()),
          last_position_(args.batch.first_key + end_key - 1) {
        look_up();
        next();
    }

    HALFBYTE_DEVICE Step next() {
        const Word slot = page_ * page_size_ + in_page_;
        Step step = {.scale = scale_};
        look_up();
        if constexpr (kFp8) {
            scale_ = load<float>(vector_at(slot) + cache_.width);
        }
#pragma unroll
        for (int i = 0; i < kKeysInLane; ++i) {
            step.keys[i] = widened(stored_[i]);
            stored_[i] = load_quarter(swap_lanes(slot, lane() ^ scorer_of_held_key(i)));
        }
        return step;
    }

private:
    using Stored = std::array<Words, kFp8 ? 2 : 4>;

    HALFBYTE_DEVICE void look_up() {
        const Word position = lesser(position_, last_position_);
        page_ = load<Word>(pages_ + position / page_size_);
        in_page_ = position % page_size_;
        position_ += kStride;
    }

    HALFBYTE_DEVICE const std::byte* vector_at(Word slot) const {
        return cache_.data + std::uint64_t{slot} * static_cast<Word>(cache_.token_bytes);
    }

    /// A narrow key's last quarter is repeated, and meets zeros in the queries.
    HALFBYTE_DEVICE Stored load_quarter(Word slot) const {
        const Word quarter = lesser(held_piece(), cache_.width / kMxBlock - 1);
        const std::byte* from = vector_at(slot) + quarter * sizeof(Stored);
        Stored stored = {};
#pragma unroll
        for (Words& words : stored) {
            // An FP8 vector is aligned to a word, which is enough for AMD's wide loads.
            words = kFp8 ? Words{load<Word>(from), load<Word>(from + 4), load<Word>(from + 8),
                                 load<Word>(from + 12)}
                         : load<Words>(from);
            from += sizeof(Words);
        }
        return stored;
    }

    HALFBYTE_DEVICE KeyQuarter widened(const Stored& stored) const {
        if constexpr (kFp8) {
            KeyQuarter quarter = {};
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                const Word low = stored[i / 2][i % 2 * 2];
                const Word high = stored[i / 2][i % 2 * 2 + 1];
                quarter[i] = Words{widen_key_pair<false>(low), widen_key_pair<true>(low),
                                   widen_key_pair<false>(high), widen_key_pair<true>(high)};
            }
            return quarter;
        } else {
            // A plain copy would be put off, and the compiler would then wait for the next loads.
            const Word is_real = held_piece() < cache_.width / kMxBlock ? ~0U : 0;
            return {stored[0] & is_real, stored[1] & is_real, stored[2] & is_real,
                    stored[3] & is_real};
        }
    }

    CacheView cache_;
    const int* pages_;
    Word page_size_;
    Word position_;  // that is looked up next
    Word last_position_;

    Word page_ = 0;
    Word in_page_ = 0;
    float scale_ = 1;
    std::array<Stored, kKeysInLane> stored_ = {};
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
