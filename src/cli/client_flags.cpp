#include "cli/client_flags.h"

#include <cstdlib>

#include "eval/endpoint.h"

namespace halfbyte {

Flag client_key_flag(std::string& key) {
    return text_flag("--api-key", "KEY", key, "Default: OPENAI_API_KEY");
}

std::string client_key(const std::string& given) {
    const char* variable = std::getenv("OPENAI_API_KEY");
    return std::string(trimmed(given.empty() && variable != nullptr ? variable : given.c_str()));
}

Flag extra_body_flag(std::string& json) {
    return {"--extra-body", "JSON", "More fields for every request; null removes one", "",
            [&json](const std::string& text) { json = eval::parse_extra_body(text); }};
}

}  // namespace halfbyte
