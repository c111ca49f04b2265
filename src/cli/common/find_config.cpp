#include "cli/common/find_config.h"

#include "base/error.h"
#include "base/log.h"
#include "toolkit/common/declared_checkpoint.h"

namespace halfbyte {

std::filesystem::path find_config(const std::string& model_path, Architectures accepted,
                                  const std::string& revision) {
    if (std::error_code ignored; std::filesystem::is_regular_file(model_path, ignored)) {
        if (revision != kMainRevision) {
            fail("{}: is a file, and only a hub id has a --revision", model_path);
        }
        return model_path;
    }
    HubOptions hub = HubOptions::from_environment();
    hub.revision = revision;
    hub.with_weights = false;
    if (accepted == Architectures::known) {
        hub.check_config = read_model_config;
    }
    return resolve_model(model_path, hub) / "config.json";
}

Checkpoint stored_or_declared(const std::filesystem::path& config_file, const ModelConfig& config) {
    if (config_file.filename() == "config.json") {
        Checkpoint stored =
            Checkpoint::open_despite_damage(std::filesystem::absolute(config_file).parent_path());
        if (stored.problems().empty()) {
            return stored;
        }
        if (stored.file_count() > 0 ||
            std::filesystem::exists(config_file.parent_path() / kSingleWeightsFile)) {
            log_warning("{}", summarize_problems(stored.problems()));
        }
    }
    log_info("Without the weights, their formats are taken from {}", config_file.string());
    return declared_checkpoint(config_file, config);
}

}  // namespace halfbyte
