#pragma once

// Every kernel, as X(name, arguments, function). `has_kernel` and `kernel_for` rely on the order.

#include "device/gpu/arguments/ops.h"

#define HALFBYTE_COMMON_KERNELS(X)                    \
    X(stage_tokens, op::StageTokens, stage_tokens)    \
    X(recall_tokens, op::RecallTokens, recall_tokens) \
    X(keep_samples, op::KeepSamples, keep_samples)    \
    X(accept, op::Accept, accept)                     \
    X(read_clock, op::ReadClock, read_clock)          \
    X(idle, Idle, idle)                               \
    X(peer_barrier, PeerBarrier, peer_barrier)        \
    X(sum, SumParts, sum_parts)                       \
    X(gather_rows, op::GatherRows, gather_rows)       \
    X(encode, Encode, encode)                         \
    X(rms_norm, Normalize, rms_norm)                  \
    X(layer_norm, op::LayerNorm, layer_norm)          \
    X(rope_angles, op::RopeAngles, rope_angles)       \
    X(rotate, op::Rotate, rotate)                     \
    X(store, StoreRows, store_rows)                   \
    X(select_keys, IndexKeys, select_keys)            \
    X(merge_splits, AttendKeys, merge_splits)         \
    X(route, op::Route, route)                        \
    X(sort_uses, SortUses, sort_uses)                 \
    X(add_experts, AddExperts, add_experts)           \
    X(sample, SampleRows, sample)                     \
    X(embed, EmbedRows, embed)

#define HALFBYTE_FOR_UNPACKING_READERS(KERNELS, X) \
    KERNELS(X, bf16) KERNELS(X, fp8) KERNELS(X, int8) KERNELS(X, nvfp4) KERNELS(X, mxfp4)

#define HALFBYTE_AMD_PRODUCTS(X, reader)                        \
    X(split_##reader, Multiply, multiply_split<Reader::reader>) \
    X(staged_##reader, Multiply, multiply_staged<Reader::reader>)

#define HALFBYTE_AMD_KERNELS(X)          \
    X(attend, AttendKeys, attend)        \
    X(score_keys, IndexKeys, score_keys) \
    HALFBYTE_FOR_UNPACKING_READERS(HALFBYTE_AMD_PRODUCTS, X)

// Only for a chip with the scaled FP4 matrix instruction.
#define HALFBYTE_FP4_KERNELS(X) \
    HALFBYTE_AMD_PRODUCTS(X, mxfp4_by_fp8) HALFBYTE_AMD_PRODUCTS(X, mxfp4_by_fp4)

#define HALFBYTE_ATTEND(X, layout, heads) \
    X(attend_##layout##_##heads, AttendKeys, (Attention<TokenLayout::layout, heads>::attend))

#define HALFBYTE_PIPED_PRODUCT(X, reader, rows) \
    X(piped_##reader##_##rows, Multiply, Piped<rows>::multiply<Reader::reader>)

#define HALFBYTE_NVIDIA_PRODUCTS(X, reader) \
    HALFBYTE_PIPED_PRODUCT(X, reader, 16)   \
    HALFBYTE_PIPED_PRODUCT(X, reader, 32)   \
    HALFBYTE_PIPED_PRODUCT(X, reader, 64)   \
    HALFBYTE_PIPED_PRODUCT(X, reader, 128)  \
    HALFBYTE_PIPED_PRODUCT(X, reader, 192)

#define HALFBYTE_NVIDIA_KERNELS(X)                               \
    HALFBYTE_ATTEND(X, narrow, 8)                                \
    HALFBYTE_ATTEND(X, wide, 8)                                  \
    HALFBYTE_ATTEND(X, latent_fp8, 8)                            \
    HALFBYTE_ATTEND(X, latent_fp8, 32)                           \
    HALFBYTE_ATTEND(X, latent_bf16, 8)                           \
    HALFBYTE_ATTEND(X, latent_bf16, 32)                          \
    X(score_keys_bf16_32, IndexKeys, (Scorer<false, 32>::score)) \
    X(score_keys_bf16_64, IndexKeys, (Scorer<false, 64>::score)) \
    X(score_keys_fp8_32, IndexKeys, (Scorer<true, 32>::score))   \
    X(score_keys_fp8_64, IndexKeys, (Scorer<true, 64>::score))   \
    HALFBYTE_FOR_UNPACKING_READERS(HALFBYTE_NVIDIA_PRODUCTS, X)  \
    X(add_segments, Multiply, add_segments)
