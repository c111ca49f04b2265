#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/loading/tuning_table.h"
#include "toolkit/common/cold_bytes.h"

namespace halfbyte {

struct TuneOptions {
    /// Each shape gets a new device, since one frees its memory only when it goes.
    std::function<std::unique_ptr<Backend>()> make_device;

    /// More than the device's caches hold. A model whose step reads less is timed as warm as it
    /// runs.
    std::size_t cold_bytes = cold_bytes_for();

    bool retune = false;  // time again what the table has already

    /// Asked before every timing.
    std::function<bool()> should_stop = [] { return false; };

    /// Called whenever the table has gained an entry.
    std::function<void()> on_entry = [] {};
};

struct TuneResult {
    int tuned = 0;  // pairs of a shape and a bucket
    int left = 0;
    std::vector<std::string> rejections;  // of variants
    std::vector<std::string> failures;    // of shapes that could not be timed
};

/// Adds the model's shapes to the table, those that matter most first.
TuneResult tune(const ModelShapes& model, const TuneOptions& options, TuningTable& table);

/// Each shape's gain at each bucket, and the time of a step's products before and after.
std::string format_gains(const ModelShapes& model, const TuningTable& table);

}  // namespace halfbyte
