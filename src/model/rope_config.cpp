#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "base/numbers.h"
#include "model/hf_config.h"

namespace halfbyte {
namespace {

constexpr int kMaxPositions = 1 << 30;
constexpr double kMinFactor = 1e-3;
constexpr double kMaxFactor = 1e6;
constexpr double kTurn = 2 * std::numbers::pi;

/// The unscaled rotation, and the settings of its scaling.
struct Scaling {
    const ConfigReader& config;
    const ConfigReader& parameters;
    double theta;
    int width;
    int max_positions;

    /// The positions that `pair` takes to turn by one radian.
    float period(int pair) const {
        const float exponent = static_cast<float>(2 * pair) / static_cast<float>(width);
        return static_cast<float>(std::pow(double{static_cast<float>(theta)}, double{exponent}));
    }

    double factor() const { return parameters.number("factor", kMinFactor, kMaxFactor); }

    int original_positions() const {
        const std::string key = "original_max_position_embeddings";
        return (config.has(key) ? config : parameters)
            .integer(key, 1, kMaxPositions, max_positions);
    }

    /// transformers takes zero to mean "not set" in these.
    double nonzero_or(const std::string& key, double if_unset) const {
        const double value = parameters.number(key, 0, kMaxFactor, 0);
        return value != 0 ? parameters.number(key, kMinFactor, kMaxFactor) : if_unset;
    }
};

double yarn_magnitude(double factor, double strength) {
    return factor <= 1 ? 1 : 0.1 * strength * std::log(factor) + 1;
}

/// The pairs between which YaRN goes over from the original frequencies to the slowed ones.
std::pair<double, double> yarn_ramp(const Scaling& scaling) {
    const auto pair_that_turns = [&](double turns) {
        return scaling.width * std::log(scaling.original_positions() / (turns * kTurn)) /
               (2 * std::log(scaling.theta));
    };
    double low = pair_that_turns(scaling.nonzero_or("beta_fast", 32));
    double high = pair_that_turns(scaling.nonzero_or("beta_slow", 1));
    if (scaling.parameters.flag("truncate", true)) {
        low = std::floor(low);
        high = std::ceil(high);
    }
    low = std::max(low, 0.0);
    high = std::min(high, scaling.width - 1.0);
    return {low, low == high ? high + 0.001 : high};
}

double apply_yarn(const Scaling& scaling, ModelConfig& model) {
    const double original = scaling.original_positions();
    const double factor =
        scaling.parameters.has("factor") ? scaling.factor() : scaling.max_positions / original;
    model.max_positions = static_cast<int>(
        std::clamp<double>(original * factor, scaling.max_positions, kMaxPositions));

    const double mscale = scaling.nonzero_or("mscale", 0);
    const double mscale_all_dim = scaling.nonzero_or("mscale_all_dim", 0);
    const double magnitude =
        mscale != 0 && mscale_all_dim != 0
            ? yarn_magnitude(factor, mscale) / yarn_magnitude(factor, mscale_all_dim)
            : yarn_magnitude(factor, 1);
    model.rope.magnitude =
        scaling.parameters.number("attention_factor", kMinFactor, kMaxFactor, magnitude);

    const auto [low, high] = yarn_ramp(scaling);
    for (int pair = 0; pair < scaling.width / 2; ++pair) {
        const float ramp =
            (static_cast<float>(pair) - static_cast<float>(low)) / static_cast<float>(high - low);
        const float kept = 1 - std::clamp(ramp, 0.0F, 1.0F);
        const float slowed = 1 / (static_cast<float>(factor) * scaling.period(pair));
        float& frequency = model.rope.frequencies[pair];
        frequency = slowed * (1 - kept) + frequency * kept;
    }
    return std::pow(yarn_magnitude(factor, mscale_all_dim), 2);
}

void apply_llama3(const Scaling& scaling, Rope& rope) {
    const auto factor = static_cast<float>(scaling.factor());
    const double low = scaling.parameters.number("low_freq_factor", kMinFactor, kMaxFactor);
    const double high = scaling.parameters.number("high_freq_factor", kMinFactor, kMaxFactor);
    const double original = scaling.original_positions();
    if (high < low && scaling.config.all_valid()) {
        scaling.parameters.invalid("high_freq_factor", "is below low_freq_factor");
    }

    for (float& frequency : rope.frequencies) {
        const float wavelength = 1 / frequency * static_cast<float>(kTurn);
        if (wavelength > static_cast<float>(original / low)) {
            frequency /= factor;
        } else if (wavelength >= static_cast<float>(original / high) && high > low) {
            const float turns = 1 / wavelength * static_cast<float>(original);
            const float kept = (turns - static_cast<float>(low)) / static_cast<float>(high - low);
            frequency = (1 - kept) * frequency / factor + kept * frequency;
        }
    }
}

std::string type_key(const ConfigReader& parameters) {
    return parameters.has("rope_type") ? "rope_type" : "type";
}

double apply_scaling(const Scaling& scaling, ModelConfig& model) {
    const std::string key = type_key(scaling.parameters);
    const std::string type = scaling.parameters.text(key, "default");
    if (type == "yarn") {
        return apply_yarn(scaling, model);
    }
    if (type == "llama3") {
        apply_llama3(scaling, model.rope);
    } else if (type == "linear") {
        for (float& frequency : model.rope.frequencies) {
            frequency /= static_cast<float>(scaling.factor());
        }
    } else if (type != "default" && type != "dynamic") {
        // Dynamic scaling changes nothing up to max_position_embeddings, which stays the limit.
        scaling.parameters.unsupported(
            key, fmt::format("is \"{}\", but the supported RoPE types are default, linear, "
                             "dynamic, yarn and llama3",
                             type));
    }
    if (type != "default" && scaling.nonzero_or("mscale_all_dim", 0) != 0) {
        scaling.parameters.unsupported("mscale_all_dim", "is supported only with yarn");
    }
    return 1;
}

void refuse_partial_rotation(const ConfigReader& reader) {
    if (reader.number("partial_rotary_factor", 0, 1, 1) != 1) {
        reader.unsupported("partial_rotary_factor", "is below 1, which is not supported");
    }
    if (reader.has("mrope_section")) {
        reader.unsupported("mrope_section", "is set, but this architecture's RoPE has one axis");
    }
}

void refuse_several_rotations(const ConfigReader& reader) {
    for (const char* key : {"full_attention", "sliding_attention", "indexed_attention",
                            "deepseek_sparse_attention"}) {
        if (reader.has(key)) {
            reader.unsupported(key, "is set, but only one RoPE for all layers is supported");
        }
    }
}

double theta_in(const ConfigReader& reader) {
    return reader.number("rope_theta", 2, 1e15, 10'000);
}

/// Model cards tell users to add rope_scaling to a config that may have rope_parameters. Only the
/// scaling is meant to change, although transformers then forgets the rest, theta included.
double read_theta(const ConfigReader& config, const std::optional<ConfigReader>& scaling,
                  const std::optional<ConfigReader>& parameters) {
    if (scaling && scaling->has("rope_theta")) {
        return theta_in(*scaling);
    }
    if (!parameters || !parameters->has("rope_theta")) {
        return theta_in(config);
    }
    const double theta = theta_in(*parameters);
    if (scaling && config.has("rope_theta") && theta_in(config) != theta) {
        config.invalid("rope_theta",
                       "differs from rope_parameters.rope_theta, and rope_scaling does not say "
                       "which holds");
    }
    return theta;
}

void check_pair(const ConfigReader& scaling, const ConfigReader& parameters) {
    const std::string type = parameters.text(type_key(parameters), "default");
    if (type != "default" && !scaling.has(type_key(scaling))) {
        scaling.invalid("rope_type",
                        fmt::format("is missing, which would turn off rope_parameters' {}", type));
    }
}

/// Where a RoPE's settings may stand. The first of them counts.
std::vector<ConfigReader> rope_sections(const ConfigReader& config) {
    std::vector<ConfigReader> sections;
    for (const char* key : {"rope_scaling", "rope_parameters"}) {
        if (const std::optional<ConfigReader> section = config.section(key)) {
            sections.push_back(*section);
        }
    }
    sections.push_back(config);
    return sections;
}

double make_rope(const ConfigReader& config, const std::optional<ConfigReader>& parameters,
                 double theta, int width, ModelConfig& model) {
    const Scaling scaling = {
        .config = config,
        .parameters = parameters ? *parameters : config,
        .theta = theta,
        .width = width,
        .max_positions = config.integer("max_position_embeddings", 2, kMaxPositions),
    };

    model.max_positions = scaling.max_positions;
    for (int pair = 0; pair < width / 2; ++pair) {
        model.rope.frequencies.push_back(1 / scaling.period(pair));
    }
    return parameters ? apply_scaling(scaling, model) : 1;
}

double read_only_rope(const ConfigReader& config, int width, ModelConfig& model) {
    const std::optional<ConfigReader> older = config.section("rope_scaling");
    const std::optional<ConfigReader> newer = config.section("rope_parameters");
    if (older && newer) {
        check_pair(*older, *newer);
    }
    std::ranges::for_each(rope_sections(config), refuse_several_rotations);
    return make_rope(config, older ? older : newer, read_theta(config, older, newer), width, model);
}

}  // namespace

double read_rope(const ConfigReader& config, int width, ModelConfig& model) {
    std::ranges::for_each(rope_sections(config), refuse_partial_rotation);
    return read_only_rope(config, width, model);
}

void read_partial_rope(const HfConfig& config, int head_width, ModelConfig& model) {
    const std::string key = "partial_rotary_factor";
    const std::vector<ConfigReader> sections = rope_sections(config);
    const ConfigReader& section =
        *std::find_if(sections.begin(), sections.end() - 1,
                      [&](const ConfigReader& each) { return each.has(key); });

    const auto width = static_cast<int>(head_width * section.number(key, 0, 1, 1));
    if ((width == 0 || width % kMxBlock != 0) && config.all_valid()) {
        section.unsupported(key, fmt::format("turns {} values of a head, but only multiples of {} "
                                             "are supported",
                                             width, kMxBlock));
    }
    read_only_rope(config, width, model);
}

Rope read_scaled_rope(const ConfigReader& config, const std::optional<ConfigReader>& parameters,
                      double theta, int width, ModelConfig& model) {
    ModelConfig own;
    make_rope(config, parameters, theta, width, own);
    model.max_positions = std::max(model.max_positions, own.max_positions);
    return own.rope;
}

}  // namespace halfbyte
