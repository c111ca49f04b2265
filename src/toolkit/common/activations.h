#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "device/reference/reference_backend.h"

namespace halfbyte {

/// Goes beside a figure of accuracy: the activations that it was measured with, and those that the
/// checkpoint in `folder` asks for. Nothing if it asks for none and the device has its own way.
std::optional<std::string> describe_activations(ActivationFormat measured,
                                                const std::filesystem::path& folder);

}  // namespace halfbyte
