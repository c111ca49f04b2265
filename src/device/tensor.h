#pragma once

#include <cstddef>
#include <cstdint>

#include "base/error.h"
#include "base/stored_matrix.h"

namespace halfbyte {

/// Memory that belongs to a back end. The type is never defined, so other code cannot read it.
struct DeviceMemory;

/// How activations are held. A row in an MX format has the room of one in BF16, with its E8M0
/// scales after its values. The last is rounded as MXFP4 and held as BF16.
enum class Encoding { f32, bf16, mxfp8, mxfp4, mxfp4_in_bf16 };

/// A view of device memory as [rows, heads, width]. Offsets and strides count values.
template <class Value>
struct Tensor {
    DeviceMemory* memory = nullptr;
    std::int64_t offset = 0;
    int rows = 0;
    int heads = 1;
    int width = 0;
    std::int64_t row_stride = 0;
    int head_stride = 0;
    Encoding format = Encoding::f32;  // only `Floats` have another, and only a back end chooses it

    /// False for an optional argument that is left out.
    explicit operator bool() const { return memory != nullptr; }

    Tensor row_range(int first, int count) const {
        ensure(first >= 0 && first + count <= rows, "the rows lie inside the tensor");
        Tensor view = *this;
        view.offset += first * row_stride;
        view.rows = count;
        return view;
    }

    Tensor first_rows(int count) const { return row_range(0, count); }

    /// The values of one row, each as a row of its own.
    Tensor as_column(int row) const {
        return {.memory = memory,
                .offset = row_range(row, 1).offset,
                .rows = width,
                .width = 1,
                .row_stride = 1};
    }

    /// The same columns of every head.
    Tensor columns(int first, int count) const {
        ensure(first >= 0 && first + count <= width, "the columns lie inside the tensor");
        Tensor view = *this;
        view.offset += first;
        view.width = count;
        return view;
    }

    Tensor split_heads(int count) const {
        ensure(heads == 1 && width % count == 0, "a whole row divides into heads");
        Tensor view = *this;
        view.heads = count;
        view.width = width / count;
        view.head_stride = view.width;
        return view;
    }
};

using Floats = Tensor<float>;
using Ints = Tensor<std::int32_t>;

/// The rows of a tensor of any values, to be copied and never computed with.
template <class Value>
Floats as_floats(const Tensor<Value>& tensor) {
    constexpr int kBytes = sizeof(Value);
    static_assert(kBytes % sizeof(float) == 0);
    constexpr int kFloats = kBytes / sizeof(float);
    return {.memory = tensor.memory,
            .offset = tensor.offset * kFloats,
            .rows = tensor.rows,
            .width = tensor.width * kFloats,
            .row_stride = tensor.row_stride * kFloats,
            .format = tensor.format};
}

/// The room that one value takes.
constexpr int value_room(Encoding format) {
    return format == Encoding::f32 ? 4 : 2;
}

/// A weight that a back end has loaded. How it is laid out is that back end's own business.
struct Matrix {
    explicit Matrix(const MatrixShape& shape)
        : format(shape.format), rows(shape.rows), columns(shape.columns) {}
    virtual ~Matrix() = default;

    WeightFormat format;
    int rows;
    int columns;
};

}  // namespace halfbyte
