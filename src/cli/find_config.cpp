#include "cli/find_config.h"

#include "checkpoint/hub.h"

namespace halfbyte {

std::filesystem::path find_config(const std::string& model_path) {
    if (std::error_code ignored; std::filesystem::is_regular_file(model_path, ignored)) {
        return model_path;
    }
    struct Found : std::exception {
        explicit Found(std::filesystem::path path) : file(std::move(path)) {}
        std::filesystem::path file;
    };
    HubOptions hub = HubOptions::from_environment();
    hub.check_config = [](const std::filesystem::path& file) { throw Found(file); };
    try {
        return resolve_model(model_path, hub) / "config.json";
    } catch (const Found& found) {
        return found.file;
    }
}

}  // namespace halfbyte
