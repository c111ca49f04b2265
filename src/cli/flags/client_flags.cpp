#include "cli/flags/client_flags.h"

#include <cstdlib>

#include "base/log.h"
#include "toolkit/eval/endpoint.h"

namespace halfbyte {
namespace {

std::string_view environment_text(const char* variable) {
    const char* value = std::getenv(variable);
    return trimmed(value != nullptr ? value : "");
}

}  // namespace

Flag client_key_flag(std::string& key) {
    return text_flag("--api-key", "KEY", key,
                     "Default: OPENAI_API_KEY, for loopback and the host in OPENAI_BASE_URL");
}

std::string client_key(const ApiOptions& given) {
    const std::string_view inherited = environment_text("OPENAI_API_KEY");
    if (!given.api_key.empty() || inherited.empty()) {
        return std::string(trimmed(given.api_key));
    }
    const ApiUrl url(given.base_url);
    if (!url.may_get_environment_key(environment_text("OPENAI_BASE_URL"))) {
        log_info("OPENAI_API_KEY is not sent to {}, which OPENAI_BASE_URL does not name",
                 url.shown());
        return "";
    }
    return std::string(inherited);
}

Flag extra_body_flag(std::string& json) {
    return {"--extra-body", "JSON", "More fields for every request; null removes one", "",
            [&json](const std::string& text) { json = eval::parse_extra_body(text); }};
}

}  // namespace halfbyte
