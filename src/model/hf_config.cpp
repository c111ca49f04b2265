#include "model/hf_config.h"

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"

namespace halfbyte {

std::string HfConfig::first_set(std::initializer_list<const char*> keys) const {
    return *std::find_if(keys.begin(), keys.end() - 1, [&](const char* key) { return has(key); });
}

int HfConfig::width(const std::string& key, int max, std::optional<int> if_unset) const {
    const int value = integer(key, 1, max, if_unset);
    if (value % kMxBlock != 0 && (has(key) || all_valid())) {
        unsupported(key,
                    fmt::format("is {}, but only multiples of {} are supported", value, kMxBlock));
    }
    return value;
}

void HfConfig::require(bool holds, const std::string& key, const std::string& cause) const {
    if (!holds && all_valid()) {
        invalid(key, cause);
    }
}

void HfConfig::support_only(const std::string& key, const std::string& supported) const {
    if (const std::string value = text(key, supported); value != supported) {
        unsupported(key, fmt::format(R"(is "{}", but only "{}" is supported)", value, supported));
    }
}

std::vector<std::string> HfConfig::layer_words(const std::string& key, int layers) const {
    const std::vector<std::string> words = texts(key);
    const bool fits = std::ssize(words) == layers;
    require(fits || !has(key), key,
            fmt::format("has {} entries, but num_hidden_layers is {}", words.size(), layers));
    return fits ? words : std::vector<std::string>();
}

void HfConfig::set_layer_flags(const std::string& key, const std::vector<std::string>& words,
                               std::string_view yes, std::string_view no, bool LayerConfig::* flag,
                               std::vector<LayerConfig>& layers) const {
    if (words.size() != layers.size()) {
        require(false, key,
                fmt::format("has {} entries, but num_hidden_layers is {}", words.size(),
                            layers.size()));
        return;
    }
    for (std::size_t i = 0; i < words.size(); ++i) {
        layers[i].*flag = words[i] == yes;
        if (words[i] != yes && words[i] != no) {
            invalid(key, fmt::format(R"(holds "{}", which is neither "{}" nor "{}")", words[i], yes,
                                     no));
        }
    }
}

}  // namespace halfbyte
