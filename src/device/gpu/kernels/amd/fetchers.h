#pragma once

// The loads that fill a stage, straight from memory. Every wave makes the same number of them, so
// that a wait can count them, and none is behind a branch: one that would go past the end of a row
// repeats that end.

#include "device/gpu/kernels/amd/stage.h"
#include "device/gpu/kernels/job.h"

namespace halfbyte::gpu::HALFBYTE_CHIP::gemm {

/// A wave's share of the loads of `kGroups` groups, each of `kLength`. It takes whole groups where
/// there are enough, as each costs it an address. Where loads are too few, some are made twice.
template <Shape kShape, int kGroups, int kLength>
struct Share {
    static constexpr int kSharers = std::max(kShape.waves() / kGroups, 1);
    static constexpr int kOwnGroups = kLength == 0 ? 0 : divide_up(kGroups, kShape.waves());
    static constexpr int kOwnLength = divide_up(kLength, kSharers);
    static constexpr int kLoads = kOwnGroups * kOwnLength;

    HALFBYTE_DEVICE int group(int own) const { return own * kShape.waves() + wave % kGroups; }
    HALFBYTE_DEVICE int place(int own) const { return own * kSharers + wave / kGroups % kLength; }

    int wave;
};

template <Shape kShape>
class WeightFetcher {
    using Layout = Stage<kShape>;
    static constexpr Reader kReader = kShape.reader;
    static constexpr int kWaveBytes = kLanes * kWidestLoadToShared;
    using Values = Share<kShape, kShape.tiles(), Layout::kTileBytes / kWaveBytes>;
    using Scales = Share<kShape, Layout::kScaleGroups, Layout::kScaleGroupBytes / kWaveWordBytes>;
    static_assert(kShape.parts == 1 || !kShape.has_weight_scales());

public:
    static constexpr int kLoads = Values::kLoads + Scales::kLoads;

    HALFBYTE_DEVICE WeightFetcher(const Job& job, int part)
        : steps_(steps_of(job.product.weight, kReader)) {
#pragma unroll
        for (int i = 0; i < Values::kOwnGroups; ++i) {
            const int tile = kShape.tile_in_block(value_share_.group(i), part);
            values_[i] = values_of_tile<kReader>(job.weight_of(tile), job.tile_in_weight(tile));
        }
#pragma unroll
        for (int i = 0; i < Scales::kOwnGroups; ++i) {
            const int tile = scale_share_.group(i) * kShape.tiles_in_word();
            const Weight weight = job.weight_of(tile);
            scales_[i] = {scales_of_tile<kReader>(weight, job.tile_in_weight(tile)),
                          scale_word_bytes(weight), scale_word_offset(weight, lane())};
        }
    }

    /// Of the `turn`-th stretch of columns.
    HALFBYTE_DEVICE void fetch(int turn, std::byte* stage) const {
        const int last = steps_ * step_bytes_of(kReader) - kWaveBytes;
#pragma unroll
        for (int i = 0; i < Values::kLoads; ++i) {
            const int own = i / Values::kOwnLength;
            const int offset = value_share_.place(i % Values::kOwnLength) * kWaveBytes;
            isa::load_to_shared<kWidestLoadToShared>(
                stage + value_share_.group(own) * Layout::kTileBytes + offset, values_[own],
                lane() * kWidestLoadToShared, lesser(turn * Layout::kTileBytes + offset, last));
        }
        if constexpr (kShape.has_weight_scales()) {
            fetch_scales(turn, stage + Layout::kWeightScales);
        }
    }

private:
    struct ScaleSource {
        const std::byte* words;
        int step_bytes;
        int lane_offset;
    };

    HALFBYTE_DEVICE void fetch_scales(int turn, std::byte* to) const {
#pragma unroll
        for (int i = 0; i < Scales::kLoads; ++i) {
            const int own = i / Scales::kOwnLength;
            const int step = scale_share_.place(i % Scales::kOwnLength);
            const ScaleSource& source = scales_[own];
            isa::load_to_shared<kWordBytes>(
                to + scale_share_.group(own) * Layout::kScaleGroupBytes + step * kWaveWordBytes,
                source.words, source.lane_offset,
                lesser(turn * kShape.steps() + step, steps_ - 1) * source.step_bytes);
        }
    }

    Values value_share_ = {own_wave<kShape>()};
    Scales scale_share_ = {own_wave<kShape>()};
    int steps_;
    std::array<const std::byte*, Values::kOwnGroups> values_ = {};
    std::array<ScaleSource, Scales::kOwnGroups> scales_ = {};
};

/// A load takes one whole line from each of a group of rows. Each lane has its own pointer, since
/// an expert's rows lie anywhere.
template <Shape kShape>
class InputFetcher {
    using Layout = Stage<kShape>;
    static constexpr int kLineLanes = kLineBytes / kWidestLoadToShared;
    static constexpr int kGroupRows = kLanes / kLineLanes;
    using Values = Share<kShape, kShape.rows / kGroupRows, Layout::kRowBytes / kLineBytes>;
    using Scales = Share<kShape, divide_up(kShape.rows* kShape.steps(), kLanes),
                         kShape.has_input_scales() ? 1 : 0>;
    static_assert(kShape.waves() * kGroupRows % kLineChunks == 0, "a lane's rows permute alike");

public:
    static constexpr int kLoads = Values::kLoads + Scales::kLoads;

    HALFBYTE_DEVICE explicit InputFetcher(const Job& job)
        : row_bytes_(encoded_value_bytes(input_of(kShape.reader), job.product.weight.columns)),
          steps_(steps_of(job.product.weight, kShape.reader)) {
        std::array<int, Values::kOwnGroups + Scales::kOwnGroups> rows = {};
#pragma unroll
        for (int i = 0; i < Values::kOwnGroups; ++i) {
            rows[i] = own_row(i);
        }
#pragma unroll
        for (int i = 0; i < Scales::kOwnGroups; ++i) {
            rows[Values::kOwnGroups + i] =
                (scale_share_.group(i) * kLanes + lane()) / kShape.steps();
        }
        rows_ = job.input_rows<input_of(kShape.reader)>(rows);
    }

    HALFBYTE_DEVICE void fetch(int turn, std::byte* stage) const {
        const int within = lane() % kLineLanes * kWidestLoadToShared;
        const int in_line =
            Layout::chunk_in(within / kChunkBytes, own_row(0)) * kChunkBytes + within % kChunkBytes;
#pragma unroll
        for (int i = 0; i < Values::kLoads; ++i) {
            const int own = i / Values::kOwnLength;
            const int line = value_share_.place(i % Values::kOwnLength);
            const Word offset = lesser(turn * Layout::kRowBytes + line * kLineBytes + in_line,
                                       row_bytes_ - kWidestLoadToShared);
            isa::load_to_shared<kWidestLoadToShared>(
                stage + Layout::input_line(line, value_share_.group(own) * kGroupRows),
                rows_[own] + offset);
        }
#pragma unroll
        for (int i = 0; i < Scales::kLoads; ++i) {
            const int step = lesser(turn * kShape.steps() + lane() % kShape.steps(), steps_ - 1);
            const Word offset = row_bytes_ + step * kWordBytes;
            isa::load_to_shared<kWordBytes>(
                stage + Layout::kInputScales + scale_share_.group(i) * kWaveWordBytes,
                rows_[Values::kOwnGroups + i] + offset);
        }
    }

private:
    HALFBYTE_DEVICE int own_row(int own) const {
        return value_share_.group(own) * kGroupRows + lane() / kLineLanes;
    }

    Values value_share_ = {own_wave<kShape>()};
    Scales scale_share_ = {own_wave<kShape>()};
    int row_bytes_;  // without the scales, which follow
    int steps_;
    std::array<const std::byte*, Values::kOwnGroups + Scales::kOwnGroups> rows_ = {};
};

}  // namespace halfbyte::gpu::HALFBYTE_CHIP::gemm
