#include "runtime/loading/tuning_table.h"

#include <cctype>
#include <cstdlib>

#include "base/files.h"
#include "base/json_fields.h"
#include "base/log.h"
#include "base/output_file.h"
#include "base/result_file.h"
#include "base/strings.h"
#include "base/user_files.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 4> kOpNames = {"linear", "feed_forward", "down", "router"};

/// FNV-1a. It changes with the default, and when a variant comes or goes.
std::string digest_of(const std::vector<std::string>& variants) {
    std::uint32_t hash = 2166136261;
    for (const std::string& name : variants) {
        for (const unsigned char letter : name + '\n') {
            hash = (hash ^ letter) * 16777619;
        }
    }
    return fmt::format("{:08x}", hash);
}

/// The index of a row's field among the names that `name_at` gives, up to `count`.
template <class NameAt>
int index_of(const Json& entry, const char* key, int count, const NameAt& name_at) {
    const Json& name = member(entry, key);
    for (int index = 0; index < count; ++index) {
        if (name == name_at(index)) {
            return index;
        }
    }
    fail("\"{}\" is {}, which is unknown here", key,
         name.is_primitive() ? name.dump() : name.type_name());
}

OpShape read_shape(const Json& entry) {
    const auto size = [&](const char* key, int least) {
        const Json& value = member(entry, key);
        if (!value.is_number_integer() || value < least || value > 1 << 29) {
            fail("\"{}\" is not a size", key);
        }
        return value.get<int>();
    };
    const int op = index_of(entry, "op", kOpNames.size(), [](int i) { return kOpNames[i]; });
    const int format = index_of(entry, "format", kWeightFormats,
                                [](int i) { return name_of(static_cast<WeightFormat>(i)); });
    return {static_cast<OpShape::Op>(op), static_cast<WeightFormat>(format),
            size("outputs", 1),           size("inputs", 1),
            size("matrices", 1),          size("top_k", 0)};
}

void read_entry(const Json& entry, const Backend& device, TuningTable& table) {
    const OpShape shape = read_shape(entry);
    const int bucket =
        index_of(entry, "rows", kRowBuckets.size(), [](int i) { return kRowBuckets[i]; });
    const std::vector<std::string> variants = device.variants(shape, kRowBuckets[bucket]);

    TuningTable::Entry result = {
        .variant = index_of(entry, "variant", static_cast<int>(variants.size()),
                            [&](int i) { return variants[i]; }),
        .default_seconds = field<double>(entry, "default_seconds"),
        .seconds = field<double>(entry, "seconds"),
    };
    if (const auto candidates = field<std::string>(entry, "candidates");
        candidates != digest_of(variants)) {
        result.earlier_candidates = candidates;
    }
    table.entries[{shape, bucket}] = std::move(result);
}

Json read_table_json(const fs::path& file) {
    try {
        return read_user_json(file);
    } catch (const Error& error) {
        fail("{}; the table is damaged or out of reach", error.what());
    }
}

TuningTable parse_table(const Json& json, const Backend& device) {
    if (!is_result(json, kTuningFormat)) {
        fail("is not a tuning table");
    }
    if (const std::string key = json.at("device"); key != device.tuning_key()) {
        fail("is stale: it is for \"{}\", and this is \"{}\"", key, device.tuning_key());
    }

    TuningTable table;
    for (const Json& entry : json.at("entries").get_ref<const Json::array_t&>()) {
        try {
            read_entry(entry, device, table);
        } catch (const Error& error) {
            table.dropped_rows.emplace_back(error.what());
        }
    }
    return table;
}

}  // namespace

const TuningTable::Entry* TuningTable::find(const OpShape& shape, int bucket) const {
    const auto found = entries.find({shape, bucket});
    return found == entries.end() ? nullptr : &found->second;
}

bool TuningTable::covers(const ModelShape& product) const {
    for (int bucket = 0; bucket < std::ssize(kRowBuckets); ++bucket) {
        if (product.calls[bucket] > 0 && find(product.shape, bucket) == nullptr) {
            return false;
        }
    }
    return true;
}

fs::path default_table_path(const Backend& device) {
    std::string name;
    for (const unsigned char letter : ascii_lower_case(device.tuning_key())) {
        if (std::isalnum(letter) != 0) {
            name += static_cast<char>(letter);
        } else if (!name.empty() && name.back() != '-') {
            name += '-';
        }
    }
    name.erase(name.find_last_not_of('-') + 1);

    for (const auto& [variable, below] : {std::pair{"XDG_CACHE_HOME", ""}, {"HOME", ".cache"}}) {
        if (const char* folder = std::getenv(variable); folder != nullptr && *folder != '\0') {
            return fs::path(folder) / below / "halfbyte" / "tuning" / (name + ".json");
        }
    }
    return {};
}

TuningTable read_table(const fs::path& file, const Backend& device) {
    const Json json = read_table_json(file);
    try {
        return parse_table(json, device);
    } catch (const Error& error) {
        fail("{}: {}", file.string(), error.what());
    } catch (const Json::exception& error) {
        fail("{}: is damaged: {}", file.string(), reason_of(error));
    }
}

void log_dropped_rows(const TuningTable& table, const fs::path& file) {
    if (!table.dropped_rows.empty()) {
        log_info("{}: {} of {} rows no longer apply, and count as untuned. In the first, {}",
                 file.string(), table.dropped_rows.size(),
                 table.dropped_rows.size() + table.entries.size(), table.dropped_rows.front());
    }
}

bool looks_like_table(const fs::path& file) {
    constexpr std::uintmax_t kMostBytes = 100'000'000;
    if (!fs::is_regular_file(file) || fs::file_size(file) > kMostBytes) {
        return false;
    }
    const std::string text = read_file(file);
    return text.empty() || text.find(kTuningFormat.name) != std::string::npos;
}

void write_table(const TuningTable& table, const fs::path& file, const Backend& device) {
    std::string lines;
    for (const auto& [key, entry] : table.entries) {
        const auto& [shape, bucket] = key;
        const std::vector<std::string> variants = device.variants(shape, kRowBuckets[bucket]);
        const Json line = {{"op", kOpNames[static_cast<int>(shape.op)]},
                           {"format", name_of(shape.format)},
                           {"outputs", shape.outputs},
                           {"inputs", shape.inputs},
                           {"matrices", shape.matrices},
                           {"top_k", shape.top_k},
                           {"rows", kRowBuckets[bucket]},
                           {"variant", variants[entry.variant]},
                           {"candidates", entry.earlier_candidates.value_or(digest_of(variants))},
                           {"default_seconds", entry.default_seconds},
                           {"seconds", entry.seconds}};
        lines += (lines.empty() ? "\n" : ",\n") + line.dump();
    }
    write_output_file(
        file,
        fmt::format(R"({{"format":"{}","version":{},"halfbyte":"{}","device":{},"entries":[{}{})",
                    kTuningFormat.name, kTuningFormat.version, HALFBYTE_VERSION,
                    Json(device.tuning_key()).dump(), lines, "\n]}\n"));
}

std::vector<OpShape> apply_table(const TuningTable& table, const ModelShapes& model,
                                 Backend& device) {
    // The device counts a shape that it meets before any bucket of it is set.
    std::vector<OpShape> untuned;
    for (const ModelShape& product : model.shapes) {
        if (!table.covers(product)) {
            device.choices().find(product.shape, 1);
            untuned.push_back(product.shape);
        }
    }
    for (const auto& [key, entry] : table.entries) {
        device.choices().set(key.first, key.second, entry.variant);
    }
    return untuned;
}

}  // namespace halfbyte
