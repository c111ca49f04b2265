#pragma once

// What every result file of `halfbyte eval` has in common.

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "base/result_file.h"

namespace halfbyte::eval {

/// What a result depends on, named as the flags are.
using Settings = std::map<std::string, std::string>;

/// A model's name, with the activations that it was measured with if `settings` has them.
std::string with_activations(const std::string& model, const Settings& settings);

/// An object with the format's name, its version and the task.
Json new_task_result(std::string_view task);

/// The task of one of our results, or nothing for any other JSON. Fails if its version is unknown.
std::string task_of(const Json& json, const std::filesystem::path& path);

}  // namespace halfbyte::eval
