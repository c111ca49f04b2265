#include "device/host/transpose.h"

#include "device/host/cache_codec.h"

namespace halfbyte {

StoredMatrix transpose(const StoredMatrix& stored, WeightFormat format) {
    const MatrixBand source = stored.read_all();
    const std::size_t rows = stored.shape.rows;
    const std::size_t columns = stored.shape.columns;

    std::vector<float> transposed(rows * columns);
    std::vector<float> values(columns);
    for (std::size_t row = 0; row < rows; ++row) {
        source.decode_row(static_cast<int>(row), values);
        for (std::size_t column = 0; column < columns; ++column) {
            transposed[column * rows + row] = values[column];
        }
    }

    MatrixBand result = {.shape = {format, stored.shape.columns, stored.shape.rows}};
    result.values.resize(value_bytes(format, transposed.size()));
    encode_vector(format == WeightFormat::f32 ? CacheFormat::f32 : CacheFormat::bf16, transposed,
                  reinterpret_cast<std::byte*>(result.values.data()));
    return StoredMatrix::in_memory(stored.name, std::move(result));
}

}  // namespace halfbyte
