#include "server/fields/cache_scope.h"

#include <fmt/core.h>

namespace halfbyte {
namespace {

/// With its length, so that no part can pass for the end of another.
std::string scope_part(std::string_view text) {
    return fmt::format("{}:{}", text.size(), text);
}

std::string salt_part(const Field& salt, const Limits& limits) {
    if (!salt) {
        return scope_part("");
    }
    salt.limit_bytes({limits.cache_salt_bytes, "--max-cache-salt-bytes"});
    salt.spend(2 * salt.string().size());
    return scope_part(salt.string());
}

}  // namespace

std::vector<std::string> read_cache_scopes(const Field& body, std::string_view tenant,
                                           std::size_t prompts, const Limits& limits) {
    std::vector<std::string> scopes(prompts, scope_part(tenant));
    for (const Field& field : {body["cache_salt"], body["extra_key"]}) {
        if (field.is_array() && field.items({limits.prompts, "--max-prompts"}).size() != prompts) {
            field.refuse(
                fmt::format("must be one string, or one for each of the {} prompts", prompts));
        }
        for (std::size_t i = 0; i < prompts; ++i) {
            scopes[i] += salt_part(
                field.is_array() ? field.items()[static_cast<std::ptrdiff_t>(i)] : field, limits);
        }
    }
    return scopes;
}

}  // namespace halfbyte
