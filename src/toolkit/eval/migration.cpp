#include "toolkit/eval/migration.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "base/parse_json.h"
#include "text/tokenizer/load.h"
#include "toolkit/common/misread_theta.h"

namespace halfbyte::eval {
namespace {

struct Change {
    const char* name;
    const char* cause;
};

constexpr Change kTheta = {"rope-theta", "the model ran with a wrong rope_theta"};
constexpr Change kBos = {"bos", "the prompts lacked their BOS"};
constexpr Change kThinking = {"thinking", "--extra-body's thinking or effort had another meaning"};

/// Whether a raw prompt starts with a BOS that tokenizer.json alone would not give it.
bool config_adds_bos(const std::filesystem::path& folder) {
    const TokenizerSpec spec = load_tokenizer_spec(folder);
    return !spec.opening_token.empty() && spec.prefix.empty();
}

bool steers_thinking(const Decoding& decoding) {
    const Json body = try_parse_json(decoding.extra_body).value_or(nullptr);
    return std::ranges::any_of(
        std::array{"reasoning_effort", "reasoning", "thinking", "enable_thinking"},
        [&](const char* name) { return body.contains(name); });
}

}  // namespace

Settings changes_since_release(const std::filesystem::path& folder, const Task& task,
                               const Decoding& decoding) {
    Settings system;
    if (const std::optional<double> theta = theta_once_misread(folder)) {
        system[kTheta.name] = fmt::format("{}", *theta);
    }
    if (!task.chat && config_adds_bos(folder)) {
        system[kBos.name] = "added";
    }
    if (task.chat && steers_thinking(decoding)) {
        system[kThinking.name] = "fitted to the template";
    }
    return system;
}

std::optional<std::string> migrate_system(Settings& earlier, const Settings& now) {
    const auto fill = [&](const char* name) {
        return now.contains(name) && earlier.emplace(name, now.at(name)).second;
    };

    // It only spells out --activation-dtype and the checkpoint, which were always recorded.
    fill("activations");

    std::optional<std::string> cause;
    for (const Change& change : {kThinking, kBos, kTheta}) {
        if (fill(change.name)) {
            cause = change.cause;
        }
    }
    return cause;
}

}  // namespace halfbyte::eval
