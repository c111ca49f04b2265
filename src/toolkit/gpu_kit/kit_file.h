#pragma once

// The one file that all parts of the GPU kit add to. docs/gpu-kit.md has its fields.

#include <filesystem>
#include <string>
#include <vector>

#include "toolkit/gpu_kit/machine.h"

namespace halfbyte::kit {

struct PartRun {
    std::string name;
    std::string status;  // "unfinished" while it runs, so that a kill leaves a trace
    std::string reason;
    int seconds = 0;
    std::string folder;  // of its log, its results (*.json) and its tools' reports (*.txt)
};

struct SlowCase {
    std::string name;
    int rows = 0;
};

/// Makes the file, or notes this host in it. Fails if it holds anything else, or another device.
void start_file(const std::filesystem::path& path, const Gpus& gpus);

/// A part's earlier runs stay in the file.
void record_part(const std::filesystem::path& path, const PartRun& run);

/// The cases of the part `kernels` that are furthest from their roofline, each of another op.
std::vector<SlowCase> worst_cases(const std::filesystem::path& path, int count);

}  // namespace halfbyte::kit
