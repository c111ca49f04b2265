#include "checkpoint/generation_config.h"

#include <algorithm>
#include <limits>

#include "checkpoint/config_reader.h"

namespace halfbyte {
namespace {

constexpr int kMaxInt = std::numeric_limits<int>::max();

std::vector<TokenId> read_stop_tokens(const ConfigReader& reader) {
    return reader.integers("eos_token_id", 0, kMaxInt);
}

Sampling read_sampling(const ConfigReader& reader) {
    Sampling sampling;
    sampling.repetition_penalty = reader.number("repetition_penalty", 0.01, 100, 1);
    sampling.temperature = reader.number("temperature", 0, 100, 1);
    sampling.top_k = std::max(reader.integer("top_k", -1, kMaxInt, 0), 0);
    sampling.top_p = reader.number("top_p", 0, 1, 1);
    sampling.min_p = reader.number("min_p", 0, 1, 0);
    if (!reader.flag("do_sample", true)) {
        sampling.temperature = 0;
    }
    return sampling;
}

}  // namespace

GenerationConfig read_generation_config(const std::filesystem::path& folder) {
    GenerationConfig config;
    const std::filesystem::path file = folder / "generation_config.json";
    std::error_code ignored;
    if (std::filesystem::exists(std::filesystem::symlink_status(file, ignored))) {
        const ConfigReader reader(file);
        config = {read_sampling(reader), read_stop_tokens(reader)};
        reader.fail_on_problems();
    }
    if (config.stop_tokens.empty()) {
        const ConfigReader reader(folder / "config.json");
        config.stop_tokens = read_stop_tokens(reader);
        if (const std::optional<ConfigReader> text = reader.section("text_config");
            text && config.stop_tokens.empty()) {
            config.stop_tokens = read_stop_tokens(*text);
        }
        reader.fail_on_problems();
    }
    return config;
}

}  // namespace halfbyte
