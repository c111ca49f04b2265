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

    bool is_loopback() const;

    /// Whether OPENAI_API_KEY is meant for it, given OPENAI_BASE_URL, which is empty if unset.
    bool may_get_environment_key(std::string_view openai_base_url) const;

private:
    std::string root_;
    std::string query_;
    std::string shown_;
    std::string host_;
    bool encrypted_ = false;
};

}  // namespace halfbyte
