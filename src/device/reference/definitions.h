#pragma once

// The plain definitions of the ops that take no matrix, and the arithmetic that they are made of.

#include <span>
#include <vector>

#include "device/ops.h"

namespace halfbyte::reference {

using Vector = std::vector<float>;

Vector copy_of(std::span<const float> values);
float dot(std::span<const float> left, std::span<const float> right);
void add_scaled(std::span<float> sum, float weight, std::span<const float> values);
float inverse_rms(std::span<const float> values, float epsilon);

/// The vectors of some caches at one slot, end to end.
Vector read_cached(std::span<const Cache> caches, std::int64_t slot, int head);

void define(const op::Gate& args);
void define(const op::Pool& args);
void define(const op::DeltaRule& args);
void define(const op::WriteStreams& args);
void define(const op::ReadStreams& args);

}  // namespace halfbyte::reference
