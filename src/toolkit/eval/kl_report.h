#pragma once

#include "toolkit/eval/divergence.h"
#include "toolkit/eval/result_file.h"

namespace halfbyte::eval {

struct KlResult {
    std::string baseline;
    std::string candidate;
    Settings settings;
    Divergence divergence;
};

std::string format_kl(const KlResult& result);
void write_kl(const std::filesystem::path& path, const KlResult& result);

}  // namespace halfbyte::eval
