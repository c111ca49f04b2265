#pragma once

#include <filesystem>
#include <optional>

namespace halfbyte {

/// The theta of the model in `folder`, if release 0.1.0 ran it with another: beside rope_scaling,
/// it passed over rope_parameters. What it computed with such a model must not be carried on.
std::optional<double> theta_once_misread(const std::filesystem::path& folder);

}  // namespace halfbyte
