#pragma once

#include <string>
#include <vector>

#include "server/http/http.h"

namespace halfbyte {

/// Who may use a route.
enum class Access { tenant, admin, open };

/// Each key is a tenant. None is empty.
struct ApiKeys {
    std::vector<std::string> tenants;  // with none, ordinary routes are open

    /// With none, admin routes are ordinary, or else shut if there are several tenants.
    std::vector<std::string> admins;
};

/// A name for the holder of the request's key, which is a bearer token or in x-api-key. It reveals
/// nothing of the key, and is empty for a request without one. Throws a 401 or a 403.
std::string authorize(const HttpRequest& request, Access access, const ApiKeys& keys);

}  // namespace halfbyte
