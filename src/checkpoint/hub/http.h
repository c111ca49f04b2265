#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "checkpoint/hub/hub.h"

namespace halfbyte {

/// A failure that trying again may cure.
class TransientError : public Error {
public:
    explicit TransientError(const std::string& message, std::chrono::seconds wait = {})
        : Error(message), retry_after(wait) {}

    std::chrono::seconds retry_after;
};

struct HubResponse {
    long status = 0;
    std::map<std::string, std::string> headers;  // names in lower case
    std::string redirect;                        // a whole URL

    /// Empty if there is no such header.
    std::string header(const std::string& name) const;
};

struct HubRequest {
    std::string url;
    std::chrono::seconds timeout;
    std::uint64_t first_byte = 0;

    /// Receives the body of a successful response. Without one, the request is a HEAD.
    std::function<void(const HubResponse&, std::string_view)> on_body;
};

/// Requests to the hub and to wherever it redirects them. Only the hub itself gets the token.
/// libcurl reads the proxy variables. For one thread at a time.
class HubConnection {
public:
    explicit HubConnection(const HubOptions& options);

    /// Throws if no whole response arrives. A HEAD stops at the redirect that describes the file.
    HubResponse send(HubRequest request);

private:
    HubResponse send_once(const HubRequest& request);

    const HubOptions& options_;
    std::shared_ptr<void> curl_;
};

}  // namespace halfbyte
