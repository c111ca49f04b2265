#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "base/numbers.h"
#include "device/backend.h"

namespace halfbyte {

/// Multiplies ones by a matrix that has a row for each code but the NaNs.
inline void expect_every_fp8_code_exactly(Backend& backend) {
    MatrixBand band = {.shape = {WeightFormat::fp8, 256, 32, 32}};
    band.scales.assign(256, 1);
    band.values.resize(256 * 32);
    std::vector<float> expected(256);
    for (int code = 0; code < 256; ++code) {
        band.values[code * 32 + code % 32] = is_e4m3_nan(code) ? 0 : code;
        expected[code] = is_e4m3_nan(code) ? 0 : from_e4m3(code);
    }

    const Floats output = backend.allocate<float>(1, 256);
    backend.run(op::Linear{backend.constant(std::vector<float>(32, 1), 32),
                           backend.load(StoredMatrix::in_memory("codes", band)),
                           {},
                           output});
    EXPECT_EQ(backend.download(output), expected);
}

}  // namespace halfbyte
