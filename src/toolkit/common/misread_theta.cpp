#include "toolkit/common/misread_theta.h"

#include "checkpoint/config_reader.h"

namespace halfbyte {

std::optional<double> theta_once_misread(const std::filesystem::path& folder) {
    const ConfigReader config(folder / "config.json");
    const std::optional<ConfigReader> scaling = config.section("rope_scaling");
    const std::optional<ConfigReader> parameters = config.section("rope_parameters");
    if (!scaling || scaling->has("rope_theta") || !parameters || !parameters->has("rope_theta")) {
        return std::nullopt;
    }
    const double theta = parameters->number("rope_theta", 2, 1e15);
    return theta == config.number("rope_theta", 2, 1e15, 10'000) ? std::nullopt
                                                                 : std::optional(theta);
}

}  // namespace halfbyte
