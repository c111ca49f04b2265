#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>

namespace halfbyte {

/// Keeps key order, so finding or adding a key is linear: not for vocabularies or tensor tables.
/// A source file that looks inside one includes <nlohmann/json.hpp> itself.
using Json = nlohmann::ordered_json;

/// Errors name the file and the place.
Json read_json_file(const std::filesystem::path& path);

}  // namespace halfbyte
