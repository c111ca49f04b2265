#include "toolkit/common/declared_checkpoint.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/numbers.h"
#include "model/weight_table.h"
#include "toolkit/common/declared_formats.h"

namespace halfbyte {
namespace {

using enum WeightFormat;

/// The tensors from which the loader would recognise this format.
std::vector<TensorInfo> tensors_of(const WeightSpec& spec, WeightFormat format) {
    const std::string weight = spec.tensor_name();
    const TensorInfo codes = {weight, "U8", {spec.rows, spec.columns / 2}};
    switch (format) {
        case fp8:
            return {{weight, "F8_E4M3", {spec.rows, spec.columns}}, {weight + "_scale", "F32"}};
        case mxfp4:
            return {codes, {weight + "_scale", "U8", {spec.rows, spec.columns / kMxBlock}}};
        case nvfp4:
            return {codes,
                    {weight + "_scale", "F8_E4M3", {spec.rows, spec.columns / kNvBlock}},
                    {weight + "_scale_2", "F32"}};
        case int4:
            return {{weight + "_packed", "I32", {spec.rows, spec.columns / 8}},
                    {weight + "_scale", "BF16", {spec.rows, spec.columns / kMxBlock}}};
        default:
            return {{weight, std::string(name_of(format)), {spec.rows, spec.columns}}};
    }
}

/// It has no name. Zeros follow `start`, and take no memory.
std::shared_ptr<const WeightsFile> file_in_memory(std::span<const std::byte> start = {}) {
    constexpr off_t kBytes = off_t{1} << 30;
    const int descriptor = memfd_create("declared", MFD_CLOEXEC);
    if (descriptor < 0 || ftruncate(descriptor, kBytes) != 0 ||
        write(descriptor, start.data(), start.size()) != std::ssize(start)) {
        fail("cannot make a file in memory: {}", std::strerror(errno));
    }
    auto file = std::make_shared<const WeightsFile>(fmt::format("/proc/self/fd/{}", descriptor));
    close(descriptor);
    return file;
}

/// Zeros would be refused, as a row's choices must differ.
StoredTensor choices_in_turn(const WeightSpec& spec) {
    std::vector<std::int32_t> values(spec.rows);
    for (int i = 0; i < spec.rows; ++i) {
        values[i] = i % spec.choices;
    }
    const std::span bytes = std::as_bytes(std::span(values));
    return {{spec.name, "I32", spec.array_shape()}, file_in_memory(bytes), 0, bytes.size()};
}

}  // namespace

Checkpoint declared_checkpoint(const std::filesystem::path& config_file,
                               const ModelConfig& config) {
    const std::vector<WeightSpec> table = weight_table(config);
    const std::vector<WeightFormat> formats = DeclaredFormats(config_file).of(table);
    const std::shared_ptr<const WeightsFile> zeros = file_in_memory();

    FolderContents contents;
    const auto add = [&](const TensorInfo& info) {
        contents.tensors.push_back({info, zeros, 0, *info.implied_bytes()});
    };
    for (std::size_t i = 0; i < table.size(); ++i) {
        const WeightSpec& spec = table[i];
        if (spec.is_matrix()) {
            std::ranges::for_each(tensors_of(spec, formats[i]), add);
        } else if (spec.choices > 0) {
            contents.tensors.push_back(choices_in_turn(spec));
        } else {
            add({spec.name, "BF16", spec.array_shape()});
        }
    }
    std::ranges::sort(contents.tensors, {}, &StoredTensor::name);
    return {config_file, std::move(contents)};
}

}  // namespace halfbyte
