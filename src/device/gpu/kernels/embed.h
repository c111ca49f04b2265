#pragma once

// Include a vendor's `decode_row` first.

#include "device/gpu/arguments/products.h"
#include "device/gpu/kernels/memory.h"

namespace halfbyte::gpu::HALFBYTE_CHIP {

HALFBYTE_DEVICE void embed(const EmbedRows& args, Nothing& /*shared*/) {
    const int row = *at(args.tokens, block().x) - args.first_token;
    Rows output = args.output;
    output.data = at(output, block().x);
    if (row < 0 || row >= args.table.rows) {
        for (int column = thread() * kPiece; column < output.width; column += kThreads * kPiece) {
            write_piece(output, 0, 0, column, {});
        }
    } else if (args.reader == Reader::bf16) {
        decode_row<Reader::bf16>(args.table, row, args.scale, output);
    } else if (args.reader == Reader::fp8) {
        decode_row<Reader::fp8>(args.table, row, args.scale, output);
    } else if (args.reader == Reader::int8) {
        decode_row<Reader::int8>(args.table, row, args.scale, output);
    } else if (args.reader == Reader::int4) {
        decode_row<Reader::int4>(args.table, row, args.scale, output);
    } else if (args.reader == Reader::nvfp4) {
        decode_row<Reader::nvfp4>(args.table, row, args.scale, output);
    } else {
        decode_row<Reader::mxfp4>(args.table, row, args.scale, output);
    }
}

}  // namespace halfbyte::gpu::HALFBYTE_CHIP
