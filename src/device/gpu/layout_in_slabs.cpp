#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "base/rounding.h"
#include "device/gpu/layouts.h"

namespace halfbyte::gpu {
namespace {

constexpr int kSlabLanes = 32;
constexpr int kRowPairs = kTile / 2;
constexpr int kBlocksInSlab = kSlab / kMxBlock;

/// A pair of values takes as many bytes as a run has chunks. What lies past the end stays zero.
template <int kChunks>
void scatter_pairs(const MatrixBand& band, int slabs, std::span<Word> words) {
    constexpr std::size_t kChunkBytes = sizeof(Words) * kSlabLanes;
    constexpr int kBlockPairs = kMxBlock / 2;
    const std::uint8_t* from = band.values.data();
    auto* bytes = reinterpret_cast<std::byte*>(words.data());

    for (int row = 0; row < band.shape.rows; ++row) {
        for (int block = 0; block < band.shape.columns / kMxBlock; ++block) {
            const std::size_t slab = row / kTile * slabs + block / kBlocksInSlab;
            std::byte* to =
                bytes + slab * kChunks * kChunkBytes + row % kRowPairs * 4 * sizeof(Words);
            const int first = block % kBlocksInSlab * 8 + row % kTile / kRowPairs;
            for (int group = 0; group < kBlockPairs / 4; ++group) {
                const std::size_t in_run = (first + 2 * group) * kChunks;
                std::byte* place =
                    to + in_run / sizeof(Words) * kChunkBytes + in_run % sizeof(Words);
                for (int lane = 0; lane < 4; ++lane, from += kChunks) {
                    std::memcpy(place + lane * sizeof(Words), from, kChunks);
                }
            }
        }
    }
}

/// For each pair of a word, and each byte that stores one.
template <BitPlaces kPlaces>
constexpr auto kPlacedPairs = [] {
    std::array<std::array<Word, 256>, 4> placed = {};
    for (int pair = 0; pair < 4; ++pair) {
        for (Word byte = 0; byte < 256; ++byte) {
            for (int bit = 0; bit < 8; ++bit) {
                placed[pair][byte] |= (byte >> bit & 1) << (kPlaces[pair][bit % 4] + bit / 4 * 16);
            }
        }
    }
    return placed;
}();

void place_bits(WeightFormat format, std::span<Word> words) {
    const auto& placed =
        format == WeightFormat::int4 ? kPlacedPairs<kInt4Places> : kPlacedPairs<kFp4Places>;
    for (Word& codes : words) {
        codes = placed[0][codes & 0xFF] | placed[1][codes >> 8 & 0xFF] |
                placed[2][codes >> 16 & 0xFF] | placed[3][codes >> 24];
    }
}

void pack_values(const MatrixBand& band, int chunks, int slabs, std::span<Word> words) {
    if (chunks == 4) {
        scatter_pairs<4>(band, slabs, words);
    } else if (chunks == 2) {
        scatter_pairs<2>(band, slabs, words);
    } else {
        scatter_pairs<1>(band, slabs, words);
        place_bits(band.shape.format, words);
    }
}

void pack_scales(const MatrixBand& band, std::size_t bytes, int slabs, std::uint8_t* scales) {
    for (int row = 0; bytes > 0 && row < band.shape.rows; ++row) {
        for (int block = 0; block < band.shape.columns / kMxBlock; ++block) {
            const std::size_t slab = row / kTile * slabs + block / kBlocksInSlab;
            const std::size_t in_pairs =
                (slab * kRowPairs + row % kRowPairs) * 2 + row % kTile / kRowPairs;
            std::copy_n(static_cast<const std::uint8_t*>(stored_scale(band, row, block, bytes)),
                        bytes, scales + (in_pairs * kBlocksInSlab + block % kBlocksInSlab) * bytes);
        }
    }
}

/// If in each stretch of `count` items all are the same, keeps only one of them.
bool drop_repeats(std::vector<std::uint8_t>& bytes, std::size_t item, int count) {
    std::vector<std::uint8_t> kept;
    for (const std::uint8_t* first = bytes.data(); first < bytes.data() + bytes.size();
         first += item * count) {
        if (!std::equal(first + item, first + item * count, first)) {
            return false;
        }
        kept.insert(kept.end(), first, first + item);
    }
    bytes = std::move(kept);
    return true;
}

/// Adds `kFp4Shift` to the exponents. What they have no room for goes to the tensor's scale.
TensorScale shift_exponents(std::span<std::uint8_t> codes) {
    constexpr int kNanCode = 255;
    int excess = 0;
    for (const int code : codes) {
        excess = std::max(excess, code == kNanCode ? 0 : code + kFp4Shift - (kNanCode - 1));
    }
    for (std::uint8_t& code : codes) {
        code = code == kNanCode ? code : code + kFp4Shift - excess;
    }
    return {.multiplier = from_e8m0(127 + excess)};
}

}  // namespace

void pack_in_slabs(const StoredMatrix& stored, PackedWeight& matrix, Device& device) {
    Weight& weight = matrix.weight;
    const int slabs = slabs_of(weight);
    const int chunks = chunks_of(matrix.reader);
    const std::size_t pair_bytes = 2 * slab_scale_bytes_of(matrix.reader);
    const std::size_t tile_bytes = sizeof(Words) * chunks * kSlabLanes * slabs;
    const std::size_t tile_scale_bytes = pair_bytes * kRowPairs * slabs;

    std::byte* values = device.allocate(tile_bytes * divide_up(matrix.rows, kTile));
    std::vector<std::uint8_t> scales(tile_scale_bytes * divide_up(matrix.rows, kTile));
    for_each_band(stored, [&](int first_tile, const MatrixBand& band) {
        std::vector<Word> words(divide_up(band.shape.rows, kTile) * tile_bytes / sizeof(Word));
        pack_values(band, chunks, slabs, words);
        device.upload(std::as_bytes(std::span(words)), values + first_tile * tile_bytes);
        pack_scales(band, scale_bytes_of(matrix.reader), slabs,
                    scales.data() + first_tile * tile_scale_bytes);
    });
    if (matrix.reader == Reader::mxfp4) {
        weight.tensor_scale = shift_exponents(scales);
    }

    // FP8's scales mostly belong to blocks of many rows, or to whole rows.
    const bool may_repeat = matrix.reader == Reader::fp8;
    const int pairs = may_repeat && drop_repeats(scales, pair_bytes, kRowPairs) ? 1 : kRowPairs;
    const bool one_slab = may_repeat && drop_repeats(scales, pair_bytes * pairs, slabs);
    weight.row_scales = pairs == 1 ? 0 : 1;
    weight.column_scales = one_slab ? 0 : pairs;
    weight.tile_scales = one_slab ? pairs : pairs * slabs;
    weight.values = values;
    weight.scales = device.constant(std::as_bytes(std::span(scales)));
}

}  // namespace halfbyte::gpu
