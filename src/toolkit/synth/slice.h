#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "model/weight_table.h"
#include "toolkit/common/declared_formats.h"
#include "toolkit/synth/synth.h"

namespace halfbyte {

/// Some layers of a model at their true widths, with fewer experts and tokens, and no image tower.
/// They are the first of its dense layers, and then those that follow the last of them.
class ModelSlice {
public:
    /// Reads the whole model's config.json at once.
    ModelSlice(const std::filesystem::path& file, const SynthOptions& options);

    /// `unquantized` names the modules for the exclude list, if the model has one.
    std::string config_json(std::span<const std::string> unquantized) const;

    /// Those that the slice's weights have in the whole model.
    std::vector<WeightFormat> formats_of(const ModelConfig& slice,
                                         std::vector<WeightSpec> table) const;

private:
    ModelConfig whole_;
    DeclaredFormats formats_;
    std::string whole_text_;
    SynthOptions options_;
    std::vector<int> origins_;  // each layer's number in the whole model
};

}  // namespace halfbyte
