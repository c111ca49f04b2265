#pragma once

#include <span>

#include "device/cpu/kernels.h"
#include "device/cpu/thread_pool.h"
#include "device/cpu/tiling.h"
#include "device/host/arena.h"

namespace halfbyte {

/// A weight at its stored width, cut into panels in the order that its kernel reads them. The last
/// panel is padded with zeros.
class PackedMatrix final : public Matrix {
public:
    PackedMatrix(const StoredMatrix& stored, const Kernels& kernels, Arena& arena,
                 ThreadPool& pool);

    static const PackedMatrix& of(const Matrix* matrix) {
        return *static_cast<const PackedMatrix*>(matrix);
    }

    const ProductKernel& kernel() const { return kernel_; }
    int panel_width() const { return panel_width_; }
    std::size_t panel_bytes() const { return panel_bytes_; }

    /// The panel that starts with this row.
    Panel panel_at(int row, const Tiling& tiling) const {
        return {data_ + row / panel_width_ * panel_bytes_, columns, shape_.scale_columns,
                shape_.tensor_scale.times(1), tiling.prefetch_kib * 1024};
    }

    void decode_row(int row, std::span<float> out) const;

private:
    template <class Move>
    void for_each_run(int row, MatrixBand& band, int band_row, const Move& move) const;

    MatrixShape shape_;
    const ProductKernel& kernel_;
    int panel_width_;
    std::size_t panel_bytes_;
    std::byte* data_;
};

}  // namespace halfbyte
