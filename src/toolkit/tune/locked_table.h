#pragma once

#include <filesystem>

#include "base/output_file.h"
#include "runtime/loading/model_options.h"
#include "runtime/loading/tuning_table.h"

namespace halfbyte {

/// The tuning table that a run adds to. No other run can have it meanwhile.
class LockedTable {
public:
    /// A damaged table is set aside.
    LockedTable(const ModelOptions& options, const Backend& device);
    LockedTable(const LockedTable&) = delete;
    LockedTable& operator=(const LockedTable&) = delete;
    ~LockedTable();

    const std::filesystem::path& file() const { return file_; }
    void save() const { write_table(table, file_, device_); }

    TuningTable table;

private:
    std::filesystem::path lock_path() const { return file_.string() + ".lock"; }

    std::filesystem::path file_;
    const Backend& device_;
    OutputFile lock_;
};

}  // namespace halfbyte
