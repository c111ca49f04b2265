#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>

namespace halfbyte {

inline constexpr const char* kMainRevision = "main";

/// Sees config.json before anything else is fetched, and throws to refuse the model.
using ConfigCheck = std::function<void(const std::filesystem::path&)>;

struct HubOptions {
    /// From the variables that huggingface_hub reads, and its token file.
    static HubOptions from_environment();

    std::filesystem::path cache;
    std::string endpoint = "https://huggingface.co";  // with no final slash
    std::string token;
    bool offline = false;
    std::string ca_file;  // the system's, if empty
    std::string ca_folder;

    /// How long a request may go without receiving anything.
    std::chrono::seconds metadata_timeout{10};
    std::chrono::seconds download_timeout{30};

    int attempts = 6;                            // in a row that bring no new bytes
    std::chrono::milliseconds retry_delay{500};  // doubles with each attempt

    std::string revision = kMainRevision;  // a branch, a tag or a commit
    bool with_weights = true;
    bool with_side_files = false;  // all that a quantized copy takes over

    ConfigCheck check_config;
};

/// The folder that holds a model. A folder is returned as it is. A hub id is brought up to date
/// in the Hugging Face cache, which is shared with huggingface_hub; if that cannot be done, a
/// complete copy in the cache is used, with a warning.
std::filesystem::path resolve_model(const std::string& folder_or_id, const std::string& revision,
                                    ConfigCheck check_config);
std::filesystem::path resolve_model(const std::string& folder_or_id, const HubOptions& options);

}  // namespace halfbyte
