#include "device/backend.h"

#include <algorithm>

#include "base/numbers.h"

namespace halfbyte {

Floats Backend::allocate_activations(int rows, int width) {
    const Encoding format = activation_format();
    return {.memory = allocate_bytes(std::size_t{1} * value_room(format) * rows * width),
            .rows = rows,
            .width = width,
            .row_stride = width,
            .format = format};
}

void Backend::execute_fused(const FusedOp& call) {
    for_each_part(call, [this](const AnyOp& part) { execute(part); });
}

void Backend::upload_as_bf16(std::span<const float> values, const Floats& to) {
    ensure(to.format == Encoding::bf16, "only a kernel writes an MX format");
    std::vector<std::uint16_t> codes(values.size());
    std::ranges::transform(values, codes.begin(), [](float value) { return to_bf16(value); });
    upload_bytes(std::as_bytes(std::span(codes)), to.memory, to.offset * sizeof codes[0]);
}

std::vector<float> Backend::download_from_bf16(const Floats& from) {
    ensure(from.format == Encoding::bf16, "only a kernel reads an MX format");
    std::vector<std::uint16_t> codes(from.rows * from.row_stride);
    download_bytes(from.memory, from.offset * sizeof codes[0],
                   std::as_writable_bytes(std::span(codes)));
    std::vector<float> values(codes.size());
    std::ranges::transform(codes, values.begin(), [](auto code) { return from_bf16(code); });
    return values;
}

}  // namespace halfbyte
