#include "server/api_key.h"

#include <span>

#include "base/strings.h"

namespace halfbyte {
namespace {

/// It takes the same time however much of `given` is right.
bool is_same_secret(std::string_view given, std::string_view secret) {
    if (given.empty()) {
        return false;
    }
    volatile std::size_t difference = given.size() ^ secret.size();
    for (std::size_t i = 0; i < secret.size(); ++i) {
        difference = difference | static_cast<unsigned char>(given[i % given.size()] ^ secret[i]);
    }
    return difference == 0;
}

std::string_view bearer_token(std::string_view authorization) {
    constexpr std::string_view kScheme = "bearer ";
    return ascii_lower_case(authorization.substr(0, kScheme.size())) == kScheme
               ? trimmed(authorization.substr(kScheme.size()))
               : "";
}

/// The place of the request's key, from 1, or else 0. Every key is compared, whichever matches.
std::size_t find_key(const HttpRequest& request, std::span<const std::string> keys) {
    std::size_t found = 0;
    for (const std::string_view given :
         {request.header("x-api-key"), bearer_token(request.header("authorization"))}) {
        for (std::size_t i = 0; i < keys.size(); ++i) {
            found = is_same_secret(given, keys[i]) ? i + 1 : found;
        }
    }
    return found;
}

}  // namespace

std::string authorize(const HttpRequest& request, Access access, const ApiKeys& keys) {
    if (access == Access::open) {
        return "";
    }
    const std::size_t tenant = find_key(request, keys.tenants);
    const std::size_t admin = find_key(request, keys.admins);
    if (admin > 0) {
        return fmt::format("admin {}", admin);
    }

    const bool needs_admin =
        access == Access::admin && (!keys.admins.empty() || keys.tenants.size() > 1);
    if (tenant > 0 && needs_admin) {
        throw ApiError(403,
                       keys.admins.empty()
                           ? "This route acts on all tenants, so it needs an admin's API key, and "
                             "the server has none (--admin-api-key)."
                           : "This route needs the admin's API key (--admin-api-key).",
                       "", "admin_key_required");
    }
    if (tenant == 0 && (needs_admin || !keys.tenants.empty())) {
        throw ApiError(401,
                       "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY' or "
                       "'x-api-key: KEY'.",
                       "", "invalid_api_key");
    }
    return tenant > 0 ? fmt::format("tenant {}", tenant) : "";
}

}  // namespace halfbyte
