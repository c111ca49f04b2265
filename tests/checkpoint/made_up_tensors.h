#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "checkpoint/safetensors_writer.h"
#include "support/temp_folder.h"

namespace halfbyte {

using Bytes = std::vector<std::uint8_t>;

struct MadeUpTensor {
    TensorInfo info;
    Bytes bytes;
};

/// `pattern` is repeated to fill the tensor.
inline MadeUpTensor tensor(const std::string& name, const std::string& dtype,
                           const TensorShape& shape, const Bytes& pattern = {0}) {
    MadeUpTensor made = {{name, dtype, shape}, {}};
    made.bytes.resize(made.info.implied_bytes().value_or(0));
    for (std::size_t i = 0; i < made.bytes.size(); ++i) {
        made.bytes[i] = pattern[i % pattern.size()];
    }
    return made;
}

template <class Value>
Bytes bytes_of(const std::vector<Value>& values) {
    Bytes bytes(values.size() * sizeof(Value));
    std::memcpy(bytes.data(), values.data(), bytes.size());
    return bytes;
}

/// The checkpoint outlives its folder, since it keeps its files open.
inline Checkpoint checkpoint_of(const std::vector<MadeUpTensor>& tensors,
                                const std::string& quantization = "null",
                                const std::string& model_type = "llama") {
    const TempFolder folder;
    folder.write("config.json", fmt::format(R"({{"model_type": "{}", "quantization_config": {}}})",
                                            model_type, quantization));

    std::vector<TensorInfo> infos(tensors.size());
    std::ranges::transform(tensors, infos.begin(), &MadeUpTensor::info);
    SafetensorsWriter writer(folder.path(), infos);
    for (const MadeUpTensor& each : tensors) {
        writer.write(each.bytes);
    }
    writer.finish();
    return Checkpoint(folder.path());
}

}  // namespace halfbyte
