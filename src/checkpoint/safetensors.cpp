#include "checkpoint/safetensors.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/parse_json.h"
#include "base/rounding.h"

namespace halfbyte {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr std::uint64_t kLengthBytes = 8;
constexpr std::uint64_t kMaxCount = std::uint64_t{1} << 56;

/// 0 for a type that we do not know.
int bits_of(std::string_view dtype) {
    static const std::map<std::string_view, int> kBits = {
        {"F4", 4},   {"U8", 8},   {"I8", 8},   {"BOOL", 8}, {"BF16", 16}, {"F16", 16}, {"U16", 16},
        {"I16", 16}, {"F32", 32}, {"U32", 32}, {"I32", 32}, {"F64", 64},  {"U64", 64}, {"I64", 64}};
    if (const auto found = kBits.find(dtype); found != kBits.end()) {
        return found->second;
    }
    return dtype.starts_with("F8_") ? 8 : 0;
}

std::string read_string(const WeightsFile& file, std::uint64_t offset, std::uint64_t size) {
    std::string text(size, '\0');
    file.read(offset, {reinterpret_cast<std::uint8_t*>(text.data()), text.size()});
    return text;
}

/// Names the things that often turn up under the name of a safetensors file.
void refuse_other_content(const std::string& path, std::string_view start) {
    if (is_lfs_pointer(start)) {
        fail("{}: is a Git LFS pointer, not the weights themselves; run `git lfs pull`", path);
    }
    if (start.size() <= kLengthBytes) {
        fail("{}: is truncated to {} bytes; the download was probably cut short", path,
             start.size());
    }
    if (start[kLengthBytes] == '{') {
        return;
    }
    if (start.starts_with("GGUF")) {
        fail("{}: is a GGUF file; only safetensors files are supported", path);
    }
    if (start.starts_with("PK\x03\x04")) {
        fail("{}: is a zip archive, such as a PyTorch .bin file, not a safetensors file", path);
    }
    if (start.starts_with("<!") || start.starts_with("<html")) {
        fail("{}: is a web page, not a safetensors file; download it again", path);
    }
    fail("{}: is not a safetensors file: it does not begin with a JSON header", path);
}

std::string read_header_text(const WeightsFile& file) {
    const std::string path = file.path();
    const std::string start = read_string(file, 0, std::min<std::uint64_t>(file.size(), 64));
    refuse_other_content(path, start);

    std::uint64_t length = 0;
    std::memcpy(&length, start.data(), kLengthBytes);
    if (length > safetensors_header_limit) {
        fail("{}: its header claims {} bytes, over the limit of {}; the file is damaged", path,
             length, safetensors_header_limit);
    }
    if (length > file.size() - kLengthBytes) {
        fail(
            "{}: is truncated to {} bytes, inside its header of {}; the download was probably "
            "cut short",
            path, file.size(), length);
    }
    return read_string(file, kLengthBytes, length);
}

TensorShape read_counts(const Json& entry, const char* key, const StoredTensor& tensor) {
    const auto is_count = [](const Json& value) {
        return value.is_number_unsigned() && value.get<std::uint64_t>() < kMaxCount;
    };
    const auto list = entry.find(key);
    if (list == entry.end() || !list->is_array() ||
        !std::all_of(list->begin(), list->end(), is_count)) {
        tensor.reject(fmt::format("has no valid \"{}\" in the header", key));
    }
    return list->get<TensorShape>();
}

void read_entry(const Json& entry, std::uint64_t data_start, StoredTensor& tensor) {
    const auto dtype = entry.find("dtype");
    if (dtype == entry.end() || !dtype->is_string()) {
        tensor.reject("has no valid \"dtype\" in the header");
    }
    tensor.dtype = dtype->get<std::string>();
    tensor.shape = read_counts(entry, "shape", tensor);

    const TensorShape range = read_counts(entry, "data_offsets", tensor);
    if (range.size() != 2 || range[0] > range[1]) {
        tensor.reject("has the invalid data_offsets " + format_shape(range));
    }
    tensor.offset = data_start + range[0];
    tensor.bytes = range[1] - range[0];

    // A type that we do not know is refused only if the model needs the tensor.
    if (bits_of(tensor.dtype) != 0 && tensor.implied_bytes() != tensor.bytes) {
        tensor.reject(fmt::format("is {} {}, which does not fit its {} bytes", tensor.dtype,
                                  format_shape(tensor.shape), tensor.bytes));
    }
}

void check_coverage(const WeightsFile& file, std::uint64_t data_start,
                    std::vector<StoredTensor>& tensors) {
    std::ranges::sort(tensors, {}, [](const StoredTensor& tensor) {
        return std::pair(tensor.offset, tensor.bytes);
    });
    std::uint64_t end = data_start;
    for (const StoredTensor& tensor : tensors) {
        if (tensor.offset != end) {
            tensor.reject(tensor.offset < end ? "overlaps another; the header is damaged"
                                              : "follows a gap; the header is damaged");
        }
        end += tensor.bytes;
    }
    if (end > file.size()) {
        fail("{}: is truncated: it has {} of its {} bytes; the download was probably cut short",
             file.path().string(), file.size(), end);
    }
    if (end < file.size()) {
        fail("{}: has {} bytes, but its header accounts for only {}; download it again",
             file.path().string(), file.size(), end);
    }
}

/// One read takes the rows with what lies between them.
void gather_spaced_rows(const StoredTensor& tensor, std::uint64_t start, std::uint64_t rows,
                        std::span<std::uint8_t> out) {
    const std::uint64_t row_bytes = out.size() / rows;
    thread_local std::vector<std::uint8_t> run;
    run.resize((rows - 1) * tensor.row_stride + row_bytes);
    tensor.file->read(start, run);
    for (std::uint64_t row = 0; row < rows; ++row) {
        std::memcpy(&out[row * row_bytes], &run[row * tensor.row_stride], row_bytes);
    }
}

/// One read for each column, whose values are neighbours in the file.
template <std::size_t kWidth>
void gather_transposed_rows(const StoredTensor& tensor, std::uint64_t start, std::uint64_t rows,
                            std::span<std::uint8_t> out) {
    const std::uint64_t row_bytes = out.size() / rows;
    const std::uint64_t stride = tensor.row_stride;
    std::vector<std::uint8_t> run((rows - 1) * stride + kWidth);
    for (std::uint64_t column = 0; column < row_bytes / kWidth; ++column) {
        tensor.file->read(start + column * tensor.column_stride, run);
        for (std::uint64_t row = 0; row < rows; ++row) {
            std::memcpy(&out[row * row_bytes + column * kWidth], &run[row * stride], kWidth);
        }
    }
}

void read_strided(const StoredTensor& tensor, std::uint64_t first_byte,
                  std::span<std::uint8_t> out) {
    const std::uint64_t row_bytes = tensor.bytes / tensor.shape[0];
    const std::uint64_t skipped = first_byte % row_bytes;
    const std::uint64_t rows = divide_up<std::uint64_t>(skipped + out.size(), row_bytes);
    const std::uint64_t start = tensor.offset + first_byte / row_bytes * tensor.row_stride;

    if (rows * row_bytes != out.size()) {
        std::vector<std::uint8_t> whole_rows(rows * row_bytes);
        read_strided(tensor, first_byte - skipped, whole_rows);
        std::memcpy(out.data(), &whole_rows[skipped], out.size());
    } else if (tensor.column_stride == 0) {
        gather_spaced_rows(tensor, start, rows, out);
    } else if (bits_of(tensor.dtype) == 16) {
        gather_transposed_rows<2>(tensor, start, rows, out);
    } else {
        ensure(bits_of(tensor.dtype) == 32, "only floats are stored transposed");
        gather_transposed_rows<4>(tensor, start, rows, out);
    }
}

}  // namespace

std::string format_shape(const TensorShape& shape) {
    return fmt::format("[{}]", fmt::join(shape, ", "));
}

std::optional<std::uint64_t> TensorInfo::implied_bytes() const {
    std::uint64_t bits = bits_of(dtype);
    if (bits == 0) {
        return std::nullopt;
    }
    for (const std::int64_t size : shape) {
        if (__builtin_mul_overflow(bits, size, &bits)) {
            return std::nullopt;
        }
    }
    return bits % 8 == 0 ? std::optional(bits / 8) : std::nullopt;
}

WeightsFile::WeightsFile(std::filesystem::path path) : path_(std::move(path)) {
    struct stat status = {};
    if (::stat(path_.c_str(), &status) != 0) {
        const int cause = errno;
        if (cause == ENOENT) {
            fail("{}: {}; the download is probably incomplete", path_.string(),
                 std::filesystem::is_symlink(path_) ? "is a link to a missing file" : "is missing");
        }
        fail("{}: cannot be read: {}", path_.string(), std::strerror(cause));
    }
    if (!S_ISREG(status.st_mode)) {
        fail("{}: is not a regular file", path_.string());
    }
    size_ = status.st_size;
    descriptor_ = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor_ < 0) {
        fail("{}: cannot be read: {}", path_.string(), std::strerror(errno));
    }
}

WeightsFile::~WeightsFile() {
    ::close(descriptor_);
}

void WeightsFile::read(std::uint64_t offset, std::span<std::uint8_t> out) const {
    while (!out.empty()) {
        const ssize_t got =
            ::pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
        if (got > 0) {
            offset += got;
            out = out.subspan(got);
        } else if (got == 0) {
            fail("{}: was truncated while it was being read", path_.string());
        } else if (errno != EINTR) {
            fail("{}: cannot be read: {}", path_.string(), std::strerror(errno));
        }
    }
}

void StoredTensor::read(std::uint64_t first_byte, std::span<std::uint8_t> out) const {
    ensure(first_byte + out.size() <= bytes, "a read lies inside its tensor");
    if (row_stride == 0 || out.empty()) {
        file->read(offset + first_byte, out);
    } else {
        read_strided(*this, first_byte, out);
    }
}

void StoredTensor::reject(const std::string& cause) const {
    fail("{}: tensor {}{} {}", file->path().string(), name,
         stack.empty() ? "" : fmt::format(" (part of {})", stack), cause);
}

std::vector<StoredTensor> read_safetensors_header(const std::filesystem::path& path) {
    const auto file = std::make_shared<const WeightsFile>(path);
    const std::string text = read_header_text(*file);
    const Json header = try_parse_json(text).value_or(nullptr);
    if (!header.is_object()) {
        fail("{}: its header is not valid JSON; the file is damaged", path.string());
    }

    const std::uint64_t data_start = kLengthBytes + text.size();
    std::vector<StoredTensor> tensors;
    tensors.reserve(header.size());
    for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
        if (name != "__metadata__") {
            StoredTensor& tensor = tensors.emplace_back();
            tensor.name = name;
            tensor.file = file;
            read_entry(entry, data_start, tensor);
        }
    }
    check_coverage(*file, data_start, tensors);
    return tensors;
}

}  // namespace halfbyte
