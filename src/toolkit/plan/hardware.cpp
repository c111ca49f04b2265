#include "toolkit/plan/hardware.h"

#include <nlohmann/json.hpp>

#include <array>
#include <map>
#include <span>

#include "base/log.h"
#include "base/strings.h"
#include "base/suggest.h"
#include "base/user_files.h"
#include "device/gpu/vendors/vendor_driver.h"
#include "toolkit/common/column.h"
#include "toolkit/common/csv.h"

namespace halfbyte::plan {
namespace {

#include "plan_data.inc"

constexpr int kHardwareVersion = 1;

/// The fields of one device. Taking one removes it, so that a mistyped name is left over.
class HardwareFields {
public:
    void add(std::string name, const std::string& text, int line, bool is_exact) {
        name = ascii_lower_case(trimmed(name));
        std::ranges::replace_if(
            name, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
        if (!text.empty() && !cells_.emplace(name, Entry{text, line, is_exact}).second) {
            fail("'{}' is given twice", name);
        }
    }

    std::string text(const std::string& name, const std::string& fallback) {
        const auto entry = cells_.extract(name);
        return entry ? entry.mapped().text : fallback;
    }

    double number(const std::string& name, std::optional<double> fallback = std::nullopt,
                  double most = 1e9) {
        const auto entry = cells_.extract(name);
        if (!entry) {
            absent_.push_back(name);
            return fallback ? *fallback : (fail("{} is missing", name), 0);
        }
        const auto& [text, line, is_exact] = entry.mapped();
        const double value = is_exact ? Json::parse(text).get<double>()
                                      : read_numbers({name, {{line, text}}}, false).front();
        if (!(value > 0 && value <= most)) {
            fail("{} is {}, but must be above 0 and at most {}", name, value, most);
        }
        return value;
    }

    /// A default must not stand in for a number whose name is mistyped.
    void check_the_rest() const {
        for (const auto& [name, entry] : cells_) {
            const std::string suggestion = did_you_mean(name, absent_);
            if (!suggestion.empty() && is_ascii_digit(entry.text.front())) {
                fail("'{:.60}' is not a field of a hardware file{}", name, suggestion);
            }
            log_warning("'{:.60}' is not a field of a hardware file, and is not used", name);
        }
    }

private:
    struct Entry {
        std::string text;
        int line = 0;
        bool is_exact = false;  // a JSON number, and not one that a locale has spelled
    };

    std::map<std::string, Entry> cells_;
    std::vector<std::string> absent_;  // numbers that were asked for
};

HardwareFields fields_of(const Json& object) {
    if (!object.is_object()) {
        fail("it must hold one JSON object");
    }
    HardwareFields fields;
    for (const auto& [name, value] : object.items()) {
        if (!value.is_null()) {
            fields.add(name, value.is_string() ? value.get<std::string>() : value.dump(), 1,
                       value.is_number());
        }
    }
    return fields;
}

/// The rows that are not blank, split at the separator that follows the first name with "gb" in it.
std::vector<CsvRow> rows_of(const std::string& text) {
    const std::size_t known_name = ascii_lower_case(text).find("gb");
    const std::size_t mark = text.find_first_of(",;\t", known_name);
    std::vector<CsvRow> rows = read_csv(text, mark == std::string::npos ? ',' : text[mark]);
    std::ranges::for_each(rows, &CsvRow::check_quotes);
    std::erase_if(rows, [](const CsvRow& row) { return row.cells.front().starts_with("sep="); });
    return rows;
}

HardwareFields fields_in_columns(std::span<const CsvRow> rows) {
    if (rows.size() != 2 || rows[1].cells.size() > rows[0].cells.size()) {
        fail("below its names it must have one row, with at most a value for each");
    }
    HardwareFields fields;
    for (std::size_t column = 0; column < rows[1].cells.size(); ++column) {
        fields.add(rows[0].cells[column], rows[1].cells[column], rows[1].line, false);
    }
    return fields;
}

/// A row's name is in the first of its other columns.
HardwareFields fields_in_rows(std::span<const CsvRow> rows, std::size_t value_column,
                              std::size_t width) {
    const std::size_t name_column = value_column == 0 ? 1 : 0;
    HardwareFields fields;
    for (const CsvRow& row : rows) {
        if (row.cells.size() > width) {
            fail("line {} has more than {} cells", row.line, width);
        }
        if (row.cells.size() > std::max(name_column, value_column)) {
            fields.add(row.cells[name_column], row.cells[value_column], row.line, false);
        }
    }
    return fields;
}

/// What stands above a header is a title.
HardwareFields fields_of_table(const std::string& text) {
    const std::vector<CsvRow> rows = rows_of(text);
    for (auto row = rows.begin(); row != rows.end(); ++row) {
        const std::vector<std::string>& cells = row->cells;
        const auto value = std::ranges::find(cells, "value", ascii_lower_case);
        if (value != cells.end()) {
            return fields_in_rows({row + 1, rows.end()}, value - cells.begin(),
                                  std::max<std::size_t>(cells.size(), 2));
        }
        if (cells.size() > 3) {
            return fields_in_columns({row, rows.end()});
        }
    }
    return fields_in_rows(rows, 1, 2);
}

Efficiency read_efficiency(HardwareFields& fields) {
    const Json defaults = Json::parse(kBuiltInEfficiency);
    const auto factor = [&](const char* name, double most) {
        return fields.number(name, defaults.at(name).at("value").get<double>(), most);
    };
    return {.memory = factor("memory_efficiency", 1),
            .products = factor("product_efficiency", 1),
            .attention = factor("attention_efficiency", 1),
            .link = factor("link_efficiency", 1),
            .op_seconds = 1e-6 * factor("op_microseconds", 1e6),
            .exchange_seconds = 1e-6 * factor("exchange_microseconds", 1e6)};
}

AbsentGpus read_gpus(HardwareFields& fields) {
    const std::string kernels = ascii_lower_case(trimmed(fields.text("kernels", "gfx950")));
    const bool has_wgmma = kernels == "sm_90a";
    const auto* chip = std::ranges::find(gpu::kChips, has_wgmma ? "sm_90" : kernels,
                                         [](gpu::Chip one) { return name_of(one); });
    if (chip == gpu::kChips.end()) {
        fail("kernels is '{:.60}', but must be gfx950, gfx942, sm_90 or sm_90a", kernels);
    }
    const auto count = [&](const char* name, int fallback) {
        return std::max(1, static_cast<int>(fields.number(name, fallback, 4096)));
    };
    return {.device = {.chip = *chip,
                       .compute_units = count("compute_units", 256),
                       .has_wgmma = has_wgmma,
                       .workspace_bytes = gpu::kDeviceWorkspace},
            .on_node = count("gpus_per_node", 4096)};
}

Hardware read_hardware(HardwareFields fields, const std::string& default_name) {
    constexpr double kMultiplyAddsInATeraflop = 0.5e12;

    if (const double version = fields.number("version", 1); version != kHardwareVersion) {
        fail("its version is {}, but this release reads version {}", version, kHardwareVersion);
    }
    const double bf16 = fields.number("bf16_tflops");
    Hardware hardware = {
        .name = fields.text("name", default_name),
        .source = fields.text("source", ""),
        .memory_bytes = 1e9 * fields.number("memory_gb"),
        .read_bytes = 1e9 * fields.number("memory_gb_per_second"),
        // A chip without a narrow format unpacks it to BF16.
        .fp4 = kMultiplyAddsInATeraflop * fields.number("fp4_tflops", bf16),
        .fp8 = kMultiplyAddsInATeraflop * fields.number("fp8_tflops", bf16),
        .bf16 = kMultiplyAddsInATeraflop * bf16,
        .fp32 = kMultiplyAddsInATeraflop * fields.number("fp32_tflops", bf16 / 16),
        .link_bytes = 1e9 * fields.number("link_gb_per_second"),
        .links = std::max(1, static_cast<int>(fields.number("links", 1, 1024))),
        .efficiency = read_efficiency(fields),
        .network_bytes = 1e9 * fields.number("network_gb_per_second", 50),
        .gpus = read_gpus(fields),
    };
    fields.text("date", "");  // for people only
    fields.check_the_rest();
    return hardware;
}

}  // namespace

Hardware find_hardware(const std::string& name_or_file) {
    std::string names;
    std::vector<std::string> known = {"local"};
    for (const char* text : kBuiltInHardware) {
        Hardware hardware = read_hardware(fields_of(Json::parse(text)), "");
        if (hardware.name == ascii_lower_case(name_or_file)) {
            return hardware;
        }
        names += hardware.name + ", ";
        known.push_back(hardware.name);
    }

    const std::filesystem::path file = name_or_file;
    if (std::error_code ignored; !std::filesystem::exists(file, ignored)) {
        fail("--hardware must be one of {}local or a file, but is '{}'{}", names, name_or_file,
             did_you_mean(name_or_file, known));
    }
    const std::string text = read_user_text(file);
    const bool is_json = ascii_lower_case(file.extension().string()) == ".json" ||
                         trimmed(text).starts_with('{') || trimmed(text).starts_with('[');
    const Json json = is_json ? read_user_json(file) : Json();
    return naming_file(file, [&] {
        return read_hardware(is_json ? fields_of(json) : fields_of_table(text), file.stem());
    });
}

}  // namespace halfbyte::plan
