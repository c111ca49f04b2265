#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/loading/model_shapes.h"

namespace halfbyte {

/// Which variant runs each shape at each bucket, on one device and for any number of models.
struct TuningTable {
    struct Entry {
        int variant = 0;
        double default_seconds = 0;
        double seconds = 0;

        /// Set if the device had other variants when this won: the digest of their names.
        std::optional<std::string> earlier_candidates;
    };
    std::map<std::pair<OpShape, int>, Entry> entries;

    /// Why each row of the file that is not among the entries was left out.
    std::vector<std::string> dropped_rows;

    /// Null if that has not been tuned.
    const Entry* find(const OpShape& shape, int bucket) const;

    /// Whether it has every bucket at which the model runs this shape.
    bool covers(const ModelShape& product) const;
};

/// In the user's cache folder, and named after the device. Empty if there is no such folder.
std::filesystem::path default_table_path(const Backend& device);

/// Keeps each row whose variant the device still has. Fails, saying why, if the file as a whole is
/// damaged, is for another device, or has another version of the format.
TuningTable read_table(const std::filesystem::path& file, const Backend& device);

void log_dropped_rows(const TuningTable& table, const std::filesystem::path& file);

/// Whether a file that cannot be read as a table may at least have been one.
bool looks_like_table(const std::filesystem::path& file);

/// Whatever happens meanwhile, the file holds either the old table or the new.
void write_table(const TuningTable& table, const std::filesystem::path& file,
                 const Backend& device);

/// Makes the device run the table's variants. Returns the model's shapes that the table lacks,
/// wholly or in part, which the device then counts as untuned.
std::vector<OpShape> apply_table(const TuningTable& table, const ModelShapes& model,
                                 Backend& device);

}  // namespace halfbyte
