#pragma once

#include <string>
#include <string_view>

namespace halfbyte {

/// Where an OpenAI-compatible API lives.
class ApiUrl {
public:
    /// Takes what users paste: "host:30000", ".../v1", or the address of a generation route.
    /// With no path, /v1 is meant.
    explicit ApiUrl(const std::string& url);

    /// `route` is such as "/models".
    std::string of(std::string_view route) const;

    /// Without a password or a query, which may hold a key.
    const std::string& shown() const { return shown_; }

    bool is_loopback() const { return loopback_; }

private:
    std::string root_;
    std::string query_;
    std::string shown_;
    bool loopback_ = false;
};

}  // namespace halfbyte
