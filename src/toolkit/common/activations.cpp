#include "toolkit/common/activations.h"

#include <fmt/format.h>

#include "checkpoint/quantization_config.h"

namespace halfbyte {
namespace {

std::string name_of_measured(ActivationFormat format) {
    if (format == ActivationFormat::fp4) {
        return "FP4 into MXFP4 weights";
    }
    return format == ActivationFormat::fp8 ? "FP8 into MXFP4 weights" : "wide";
}

}  // namespace

std::optional<std::string> describe_activations(ActivationFormat measured,
                                                const std::filesystem::path& folder) {
    const auto asked = asked_activations(ConfigReader(folder / "config.json"));
    if (asked.empty()) {
        return measured == ActivationFormat::wide ? std::nullopt
                                                  : std::optional(name_of_measured(measured));
    }
    return fmt::format("{}; the checkpoint asks for {}", name_of_measured(measured),
                       fmt::join(asked, " and "));
}

}  // namespace halfbyte
