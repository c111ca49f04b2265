#include "server/api_key.h"

#include "base/strings.h"

namespace halfbyte {
namespace {

/// Its time does not tell how much of `given` is right.
bool is_same_secret(std::string_view given, std::string_view secret) {
    volatile std::size_t difference = given.size() ^ secret.size();
    for (std::size_t i = 0; i < given.size(); ++i) {
        difference = difference | static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
    }
    return difference == 0;
}

std::string_view header_or_empty(const HttpRequest& request, const std::string& name) {
    const auto header = request.headers.find(name);
    return header == request.headers.end() ? std::string_view() : header->second;
}

std::string_view bearer_token(std::string_view authorization) {
    constexpr std::string_view kScheme = "bearer ";
    return ascii_lower_case(authorization.substr(0, kScheme.size())) == kScheme
               ? trimmed(authorization.substr(kScheme.size()))
               : "";
}

}  // namespace

void check_api_key(const HttpRequest& request, std::string_view key) {
    ensure(!key.empty(), "a key is not empty");
    if (!is_same_secret(bearer_token(header_or_empty(request, "authorization")), key) &&
        !is_same_secret(header_or_empty(request, "x-api-key"), key)) {
        throw ApiError(401,
                       "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY' or "
                       "'x-api-key: KEY'.",
                       "", "invalid_api_key");
    }
}

}  // namespace halfbyte
