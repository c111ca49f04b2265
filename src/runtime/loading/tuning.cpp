#include "runtime/loading/tuning.h"

#include "base/log.h"
#include "base/strings.h"
#include "runtime/loading/devices.h"
#include "runtime/loading/option_names.h"
#include "runtime/loading/shell_quote.h"
#include "runtime/loading/tuning_table.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kAuto = "auto";
constexpr std::string_view kNone = "none";

/// Empty for the default.
template <class Value>
std::string flag_for(const char* flag, const std::vector<std::pair<std::string, Value>>& names,
                     Value value) {
    for (const auto& [name, meaning] : names) {
        if (meaning == value && name != kAuto) {
            return fmt::format(" {} {}", flag, name);
        }
    }
    return "";
}

/// With the flags that change the shapes or the table.
std::string tune_command_line(const ModelOptions& options) {
    std::string line = "halfbyte tune --model-path " + for_shell(options.model_path);
    if (options.revision != kMainRevision) {
        line += " --revision " + for_shell(options.revision);
    }
    if (options.threads) {
        line += fmt::format(" --threads {}", *options.threads);
    }
    if (const Layout layout = options.ranks.chosen(); layout.ranks() > 1) {
        line += fmt::format(" --tp {} --dp {} --ep-size {}{}", layout.tp, layout.dp, layout.ep,
                            layout.dp_attention ? " --enable-dp-attention" : "");
    }
    if (options.kernels != kAuto) {
        line += " --cpu-kernels " + options.kernels;
    }
    if (options.quantization.format == WeightFormat::mxfp4) {
        line += " --quantization mxfp4";
    }
    if (options.quantization.dense) {
        line += " --dense-quantization " + ascii_lower_case(name_of(*options.quantization.dense));
    }
    // A GPU is always named, or a shell that cannot see it would tune the CPU without a word.
    const Device chosen = chosen_device(options);
    line += flag_for("--device", device_names(), is_gpu(chosen) ? chosen : options.device);
    line += flag_for("--activation-dtype", activation_names(), options.activations);
    if (options.tuning_table != kAuto && options.tuning_table != kNone) {
        line += " --tuning-table " + for_shell(options.tuning_table);
    }
    return line;
}

TuningTable find_table(const fs::path& file, bool was_named, const Backend& device, bool logs) {
    if (std::error_code ignored; !fs::exists(file, ignored)) {
        if (was_named) {
            fail("--tuning-table: there is no file {}; `halfbyte tune` writes one", file.string());
        }
        return {};
    }
    try {
        return read_table(file, device);
    } catch (const Error& error) {
        if (logs) {
            log_warning("The tuning table is set aside, which costs only speed. {}", error.what());
        }
        return {};
    }
}

}  // namespace

fs::path table_path(const ModelOptions& options, const Backend& device) {
    if (options.tuning_table == kAuto) {
        return default_table_path(device);
    }
    return options.tuning_table == kNone ? "" : options.tuning_table;
}

void use_tuning_table(const ModelOptions& options, const ModelConfig& config,
                      const Checkpoint& checkpoint, const Speculation& speculation, Backend& device,
                      bool logs) {
    const ModelShapes model = find_shapes(
        config, checkpoint, device, speculation.method == DraftMethod::mtp, options.ranks.chosen());
    if (model.shapes.empty()) {
        return;
    }
    const fs::path file = table_path(options, device);
    const TuningTable table =
        find_table(file, !file.empty() && options.tuning_table != kAuto, device, logs);
    const std::vector<OpShape> untuned = apply_table(table, model, device);
    if (!logs) {
        return;
    }

    log_dropped_rows(table, file);
    if (options.tuning_table == kNone) {
        log_info("Tuning: off, so all {} shapes run the default kernels", untuned.size());
    } else if (untuned.empty()) {
        log_info("Tuning: all {} shapes, from {}", model.shapes.size(), file.string());
    } else {
        std::string names;
        for (const OpShape& shape : untuned) {
            names += (names.empty() ? "" : "; ") + shape.name();
        }
        log_info("Tuning: default kernels for {} of {} shapes ({}). To try for faster ones: {}",
                 untuned.size(), model.shapes.size(), names, tune_command_line(options));
    }

    // The dry run should have found them all.
    device.choices().on_untuned = [](const OpShape& shape) {
        log_info("Tuning: default kernels for {}", shape.name());
    };
}

}  // namespace halfbyte
