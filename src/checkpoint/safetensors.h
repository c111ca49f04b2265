#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace halfbyte {

/// In bytes, for the whole process. Change it only before any file is read.
inline std::uint64_t safetensors_header_limit = 100'000'000;

inline constexpr const char* kSingleWeightsFile = "model.safetensors";
inline constexpr const char* kShardIndexFile = "model.safetensors.index.json";

using TensorShape = std::vector<std::int64_t>;

/// Such as "[576, 6144]".
std::string format_shape(const TensorShape& shape);

struct TensorInfo {
    std::string name;
    std::string dtype;  // as safetensors spells it: "BF16", "U8", "F8_E4M3"
    TensorShape shape;

    /// What the type and the shape come to; nothing if the type is unknown or the size absurd.
    std::optional<std::uint64_t> implied_bytes() const;
};

/// An open file. Reads are positioned, so threads may share it, and are not mapped, so they add
/// nothing to the resident size of the process.
class WeightsFile {
public:
    explicit WeightsFile(std::filesystem::path path);
    WeightsFile(const WeightsFile&) = delete;
    WeightsFile& operator=(const WeightsFile&) = delete;
    ~WeightsFile();

    const std::filesystem::path& path() const { return path_; }
    std::uint64_t size() const { return size_; }
    void read(std::uint64_t offset, std::span<std::uint8_t> out) const;

private:
    std::filesystem::path path_;
    int descriptor_ = -1;
    std::uint64_t size_ = 0;
};

/// A tensor in a file, which it keeps open.
struct StoredTensor : TensorInfo {
    std::shared_ptr<const WeightsFile> file;
    std::uint64_t offset = 0;  // from the start of the file
    std::uint64_t bytes = 0;
    std::string stack;  // of an expert's part of a larger tensor: that one's name

    // Of a part whose values do not lie end to end: the bytes from one row's start to the next, and
    // if it is stored transposed, from one column's to the next. Otherwise 0.
    std::uint64_t row_stride = 0;
    std::uint64_t column_stride = 0;

    /// Counts bytes as if the tensor lay end to end, row by row.
    void read(std::uint64_t first_byte, std::span<std::uint8_t> out) const;

    /// Throws an `Error` that names the file and the tensor.
    [[noreturn]] void reject(const std::string& cause) const;
};

/// The tensors of one file, checked to cover it exactly. Only the header is read.
std::vector<StoredTensor> read_safetensors_header(const std::filesystem::path& path);

}  // namespace halfbyte
