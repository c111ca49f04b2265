#include "toolkit/client/api_url.h"

#include <arpa/inet.h>
#include <curl/curl.h>

#include <memory>

#include "base/error.h"
#include "base/strings.h"

namespace halfbyte {
namespace {

constexpr std::string_view kOpenAi = "https://api.openai.com";

std::string part_of(CURLU* url, CURLUPart which) {
    char* text = nullptr;
    curl_url_get(url, which, &text, 0);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return text == nullptr ? "" : text;
}

std::string root_path(std::string path) {
    for (const std::string_view ending : {"/", "/chat/completions", "/completions"}) {
        if (path.ends_with(ending)) {
            path.resize(path.size() - ending.size());
        }
    }
    return path.empty() ? "/v1" : path;
}

}  // namespace

ApiUrl::ApiUrl(const std::string& url) {
    const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> owner(curl_url(), curl_url_cleanup);
    CURLU* parts = owner.get();

    const std::string whole = url.find("://") == std::string::npos ? "http://" + url : url;
    const bool parsed = curl_url_set(parts, CURLUPART_URL, whole.c_str(), 0) == CURLUE_OK;
    const std::string scheme = part_of(parts, CURLUPART_SCHEME);
    if (!parsed || (scheme != "http" && scheme != "https")) {
        fail("--base-url must be an http or https URL, such as http://127.0.0.1:30000");
    }
    host_ = ascii_lower_case(part_of(parts, CURLUPART_HOST));
    encrypted_ = scheme == "https";
    query_ = part_of(parts, CURLUPART_QUERY);

    curl_url_set(parts, CURLUPART_PATH, root_path(part_of(parts, CURLUPART_PATH)).c_str(), 0);
    curl_url_set(parts, CURLUPART_QUERY, nullptr, 0);
    curl_url_set(parts, CURLUPART_FRAGMENT, nullptr, 0);
    root_ = part_of(parts, CURLUPART_URL);

    curl_url_set(parts, CURLUPART_USER, nullptr, 0);
    curl_url_set(parts, CURLUPART_PASSWORD, nullptr, 0);
    shown_ = part_of(parts, CURLUPART_URL);
}

std::string ApiUrl::of(std::string_view route) const {
    return fmt::format("{}{}{}{}", root_, route, query_.empty() ? "" : "?", query_);
}

bool ApiUrl::is_loopback() const {
    in_addr address{};
    return is_among(host_, {"localhost", "[::1]", "0.0.0.0"}) ||
           (host_.starts_with("127.") && inet_pton(AF_INET, host_.c_str(), &address) == 1);
}

bool ApiUrl::may_get_environment_key(std::string_view openai_base_url) const {
    if (is_loopback()) {
        return true;
    }
    const std::string_view named = trimmed(openai_base_url);
    try {
        const ApiUrl owner{std::string(named.empty() ? kOpenAi : named)};
        return host_ == owner.host_ && (encrypted_ || !owner.encrypted_);
    } catch (const Error&) {
        return false;  // it names no host
    }
}

}  // namespace halfbyte
