#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/config_reader.h"
#include "model/config.h"

namespace halfbyte {

// Far beyond any real model, yet low enough that the side of a matrix fits an int.
inline constexpr int kMaxVocabulary = 1 << 24;
inline constexpr int kMaxWidth = 1 << 20;
inline constexpr int kMaxHeads = 4096;
inline constexpr int kMaxHeadWidth = 4096;
inline constexpr int kMaxLayers = 1024;
inline constexpr int kMaxExperts = 4096;
inline constexpr int kMaxMtpLayers = 16;
inline constexpr int kMaxWindow = 1 << 24;
inline constexpr int kMaxPool = 1024;
inline constexpr int kMaxDeltaWidth = 256;
inline constexpr int kMaxTaps = 8;

/// A model's config.json, with the kinds of setting that several families have.
class HfConfig : public ConfigReader {
public:
    /// Of the spellings of one setting, the one in use, or else the last.
    std::string first_set(std::initializer_list<const char*> keys) const;

    /// The side of a matrix, which must hold whole blocks of scaled values.
    int width(const std::string& key, int max = kMaxWidth, std::optional<int> if_unset = {}) const;

    /// A rule between values, which says nothing once one of them may be a stand-in.
    void require(bool holds, const std::string& key, const std::string& cause) const;

    void support_only(const std::string& key, const std::string& supported) const;

    /// A word for each layer, or none if the list is absent or has another length.
    std::vector<std::string> layer_words(const std::string& key, int layers) const;

    /// Sets a flag of every layer from a list that holds one of two words for each.
    void set_layer_flags(const std::string& key, const std::vector<std::string>& words,
                         std::string_view yes, std::string_view no, bool LayerConfig::* flag,
                         std::vector<LayerConfig>& layers) const;
};

/// Sets `model.rope` for `width` values, and `model.max_positions`, from a config.json in the old
/// or the new spelling. Returns what DeepSeek's attention multiplies its scale by.
///
/// The arithmetic follows transformers step by step, since an error in the last bit of a frequency
/// grows with the position.
double read_rope(const ConfigReader& config, int width, ModelConfig& model);

/// The same, for a family that turns only the share of each head that `partial_rotary_factor`
/// gives, and whose RoPE has several axes that are all alike for text.
void read_partial_rope(const HfConfig& config, int head_width, ModelConfig& model);

/// One of a model's several, with the scaling in `parameters`. Sets `model.max_positions`.
Rope read_scaled_rope(const ConfigReader& config, const std::optional<ConfigReader>& parameters,
                      double theta, int width, ModelConfig& model);

}  // namespace halfbyte
