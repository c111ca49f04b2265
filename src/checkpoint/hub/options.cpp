#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "base/error.h"
#include "base/files.h"
#include "base/strings.h"
#include "checkpoint/hub/hub.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

/// The first of these variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names) {
    for (const char* name : names) {
        if (const char* value = std::getenv(name); value != nullptr && *value != '\0') {
            return value;
        }
    }
    return "";
}

bool is_on(const std::string& value) {
    return is_among(ascii_lower_case(value), {"1", "on", "yes", "true"});
}

fs::path path_variable(std::initializer_list<const char*> names, const fs::path& fallback) {
    const std::string value = variable(names);
    if (value == "~" || value.starts_with("~/")) {
        return variable({"HOME"}) + value.substr(1);
    }
    return value.empty() ? fallback : fs::path(value);
}

/// Empty if `folder` is, so that a missing HOME does not turn into the working directory.
fs::path under(const fs::path& folder, const char* name) {
    return folder.empty() ? folder : folder / name;
}

void read_timeout(const char* name, std::chrono::seconds& timeout) {
    const std::string value = variable({name});
    if (value.empty()) {
        return;
    }
    char* end = nullptr;
    const double seconds = std::strtod(value.c_str(), &end);
    if (*end != '\0' || !(seconds > 0)) {
        fail("{} must be a positive number of seconds, not \"{}\"", name, value);
    }
    timeout = std::chrono::seconds(static_cast<long>(std::clamp(seconds, 1.0, 3600.0)));
}

std::string read_token(const fs::path& home) {
    std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
    const fs::path file = path_variable({"HF_TOKEN_PATH"}, under(home, "token"));
    if (std::error_code error; token.empty() && fs::is_regular_file(file, error)) {
        token = read_text_file(file);
    }
    return std::string(trimmed(token));
}

}  // namespace

HubOptions HubOptions::from_environment() {
    const fs::path caches = path_variable({"XDG_CACHE_HOME"}, under(variable({"HOME"}), ".cache"));
    const fs::path home = path_variable({"HF_HOME"}, under(caches, "huggingface"));

    HubOptions options;
    options.cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, under(home, "hub"));
    if (const std::string endpoint = variable({"HF_ENDPOINT"}); !endpoint.empty()) {
        options.endpoint = endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
    }
    if (!is_on(variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) {
        options.token = read_token(home);
    }
    options.offline = is_on(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
    options.ca_file = variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
    options.ca_folder = variable({"SSL_CERT_DIR"});
    read_timeout("HF_HUB_ETAG_TIMEOUT", options.metadata_timeout);
    read_timeout("HF_HUB_DOWNLOAD_TIMEOUT", options.download_timeout);
    return options;
}

}  // namespace halfbyte
