#include "checkpoint/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <exception>

#include "base/strings.h"

namespace halfbyte {
namespace {

constexpr int kMostRedirects = 10;
constexpr long kBufferBytes = 512 << 10;

struct Transfer {
    const HubRequest& request;
    CURL* curl;
    HubResponse response;
    std::exception_ptr failure;  // an exception may not pass through libcurl
};

/// "scheme://host:port". Errors show no more of a URL, which may hold a password or a signature.
std::string origin_of(const std::string& url) {
    const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
    const auto part = [&](CURLUPart which) {
        char* text = nullptr;
        curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
        const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
        return ascii_lower_case(text == nullptr ? "" : text);
    };
    if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK ||
        (part(CURLUPART_SCHEME) != "http" && part(CURLUPART_SCHEME) != "https")) {
        fail("HF_ENDPOINT, or an address that it redirects to, is not an http or https URL");
    }
    return part(CURLUPART_SCHEME) + "://" + part(CURLUPART_HOST) + ":" + part(CURLUPART_PORT);
}

std::size_t on_header(char* data, std::size_t /*one*/, std::size_t size, void* context) {
    Transfer& transfer = *static_cast<Transfer*>(context);
    const std::string_view line(data, size);
    if (line.starts_with("HTTP/")) {  // a proxy's answer may come before the real one
        transfer.response.headers.clear();
    } else if (const std::size_t colon = line.find(':'); colon != std::string_view::npos) {
        transfer.response.headers[ascii_lower_case(line.substr(0, colon))] =
            trimmed(line.substr(colon + 1));
    }
    return size;
}

std::size_t on_data(char* data, std::size_t /*one*/, std::size_t size, void* context) {
    Transfer& transfer = *static_cast<Transfer*>(context);
    curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);
    try {
        if (transfer.response.status / 100 == 2) {
            transfer.request.on_body(transfer.response, {data, size});
        }
        return size;
    } catch (...) {
        transfer.failure = std::current_exception();
        return 0;
    }
}

void configure(Transfer& transfer, const HubOptions& options) {
    CURL* curl = transfer.curl;
    const HubRequest& request = transfer.request;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
    curl_easy_setopt(curl, CURLOPT_NOBODY, request.on_body ? 0L : 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "halfbyte");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kBufferBytes);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, static_cast<long>(request.timeout.count()));
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(request.timeout.count()));
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);

    if (request.first_byte > 0) {
        curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
    }
    if (!options.token.empty() && origin_of(request.url) == origin_of(options.endpoint)) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, options.token.c_str());
    }
    if (!options.ca_file.empty()) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, options.ca_file.c_str());
    }
    if (!options.ca_folder.empty()) {
        curl_easy_setopt(curl, CURLOPT_CAPATH, options.ca_folder.c_str());
    }
}

}  // namespace

std::string HubResponse::header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
}

HubConnection::HubConnection(const HubOptions& options) : options_(options) {
    if (std::ranges::any_of(options.token, [](unsigned char c) { return c <= ' ' || c > '~'; })) {
        fail("the token, from HF_TOKEN or the token file, has characters that no token has");
    }
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    curl_.reset(started == CURLE_OK ? curl_easy_init() : nullptr, curl_easy_cleanup);
    if (!curl_) {
        fail("libcurl cannot start");
    }
}

HubResponse HubConnection::send(HubRequest request) {
    for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
        HubResponse response = send_once(request);
        const bool describes_file = !request.on_body && response.headers.contains("x-linked-size");
        if (response.redirect.empty() || describes_file) {
            return response;
        }
        const std::string target = origin_of(response.redirect);
        if (origin_of(request.url).starts_with("https:") && !target.starts_with("https:")) {
            fail("the hub redirects from https to {}, which is not encrypted", target);
        }
        request.url = response.redirect;
    }
    fail("the hub redirects more than {} times", kMostRedirects);
}

HubResponse HubConnection::send_once(const HubRequest& request) {
    const std::string origin = origin_of(request.url);
    Transfer transfer{request, curl_.get()};
    configure(transfer, options_);
    const CURLcode result = curl_easy_perform(transfer.curl);

    if (transfer.failure) {
        std::rethrow_exception(transfer.failure);
    }
    if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE) {
        fail("the certificate of {} cannot be verified ({}); check SSL_CERT_FILE", origin,
             curl_easy_strerror(result));
    }
    if (result != CURLE_OK) {
        throw TransientError(
            fmt::format("the connection to {} failed: {}", origin, curl_easy_strerror(result)));
    }
    char* redirect = nullptr;
    curl_easy_getinfo(transfer.curl, CURLINFO_REDIRECT_URL, &redirect);
    curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);
    transfer.response.redirect = redirect == nullptr ? "" : redirect;
    return std::move(transfer.response);
}

}  // namespace halfbyte
