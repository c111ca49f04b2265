#include "checkpoint/hub/client.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <optional>
#include <thread>
#include <utility>

#include "base/format_bytes.h"
#include "base/log.h"
#include "base/parse_json.h"
#include "base/progress.h"
#include "base/strings.h"

namespace halfbyte {
namespace {

constexpr std::size_t kLargestListing = 64 << 20;
constexpr std::uint64_t kLargestFile = std::uint64_t{1} << 48;
constexpr std::uint64_t kLongestRetryAfter = 300;  // seconds

/// The number that `text` starts with.
std::optional<std::uint64_t> leading_number(std::string_view text) {
    std::uint64_t number = 0;
    const auto result = std::from_chars(text.data(), text.data() + text.size(), number);
    return result.ec == std::errc() ? std::optional(number) : std::nullopt;
}

/// The seconds until every spent quota is renewed, from a header such as `"api";r=0;t=55`.
std::optional<std::uint64_t> seconds_to_renewal(std::string_view rate_limit) {
    std::optional<std::uint64_t> longest;
    for (const std::string& quota : split_list(rate_limit)) {
        std::map<std::string, std::optional<std::uint64_t>> numbers;
        for (const std::string& parameter : split_list(quota, ';')) {
            const std::vector<std::string> sides = split_list(parameter, '=');
            numbers[sides.front()] = leading_number(sides.back());
        }
        if (numbers["r"] == 0U) {
            longest = std::max(longest, numbers["t"]);
        }
    }
    return longest;
}

std::chrono::seconds asked_wait(const HubResponse& response) {
    const auto bounded = [](std::uint64_t seconds) {
        return std::chrono::seconds(std::min(seconds, kLongestRetryAfter));
    };
    const auto wait = bounded(leading_number(response.header("retry-after")).value_or(0));
    const auto renewal = seconds_to_renewal(response.header("ratelimit"));
    if (response.status != 429 || !renewal) {
        return wait;
    }
    return std::max(wait, bounded(*renewal) + std::chrono::seconds(1));  // it may be rounded down
}

/// Leaves letters, digits and `kept` as they are.
std::string escaped_for_url(std::string_view text, std::string_view kept) {
    std::string escaped;
    for (const char c : text) {
        const auto byte = static_cast<unsigned char>(c);
        const bool plain = std::isalnum(byte) != 0 || kept.find(c) != std::string_view::npos;
        escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
    }
    return escaped;
}

std::string bare_etag(std::string etag) {
    std::erase(etag, '"');
    return etag.starts_with("W/") ? etag.substr(2) : etag;
}

HubListing parse_listing(const std::string& body) {
    HubListing listing;
    try {
        const Json info = try_parse_json(body).value_or(nullptr);
        listing.commit = info.at("sha").get<std::string>();
        for (const auto& sibling : info.at("siblings")) {
            listing.files.insert(sibling.at("rfilename").get<std::string>());
        }
    } catch (const Json::exception&) {
        fail("the hub's answer is not a list of files; check HF_ENDPOINT and any proxy");
    }
    if (!is_hash(listing.commit)) {
        fail("the hub's name for the commit is not a hash");
    }
    return listing;
}

/// Where in the file a response's body starts. Checking the size first keeps, say, a proxy's
/// login page out of a partial file that would later be resumed.
std::uint64_t body_offset(const HubResponse& response, const HubFile& file, std::uint64_t asked) {
    std::optional<std::uint64_t> offset = 0;
    std::optional<std::uint64_t> size = leading_number(response.header("content-length"));
    if (response.status == 206) {
        const std::string range = response.header("content-range");  // "bytes 5-9/10"
        offset = leading_number(range.substr(range.find(' ') + 1));
        size = leading_number(range.substr(range.find('/') + 1));
    }
    if (size && *size != file.size) {
        fail("{} should have {} bytes, but the hub sends {}", file.name, file.size, *size);
    }
    if (!offset || *offset > asked) {
        fail("the hub sends the wrong part of {}", file.name);
    }
    return *offset;
}

}  // namespace

HubClient::HubClient(const HubOptions& options, std::string id)
    : options_(options), id_(std::move(id)), connection_(options) {}

HubListing HubClient::list() {
    std::string body;
    const auto on_body = [&](const HubResponse& /*response*/, std::string_view bytes) {
        if (body.append(bytes).size() > kLargestListing) {
            fail("the hub's list of files is larger than {}", format_bytes(kLargestListing));
        }
    };
    retry([&](int& /*failures*/) {
        body.clear();
        send({.url = fmt::format("{}/api/models/{}/revision/{}", options_.endpoint, id_,
                                 escaped_for_url(options_.revision, ".-_")),
              .timeout = options_.metadata_timeout,
              .on_body = on_body},
             options_.revision == kMainRevision ? "model" : "model or revision");
    });
    return parse_listing(body);
}

HubFile HubClient::describe(const std::string& commit, const std::string& name) {
    HubResponse response;
    retry([&](int& /*failures*/) {
        response = send({.url = file_url(commit, name), .timeout = options_.metadata_timeout},
                        "file " + name);
    });
    // A large file lives elsewhere, and the redirect to it says what it is.
    const auto linked_or = [&](const std::string& linked, const std::string& own) {
        return response.header(response.headers.contains(linked) ? linked : own);
    };
    const std::string etag = bare_etag(linked_or("x-linked-etag", "etag"));
    const auto size = leading_number(linked_or("x-linked-size", "content-length"));
    if (!is_hash(etag) || !size || *size > kLargestFile) {
        fail("the hub gives no valid hash and size for {}; check HF_ENDPOINT and any proxy", name);
    }
    return {name, etag, *size};
}

void HubClient::download(const std::string& commit, const HubFile& file, std::uint64_t offset,
                         const ByteSink& on_bytes, Progress& progress) {
    std::uint64_t furthest = offset;
    const auto attempt = [&](int& failures) {
        bool started = false;
        const auto on_body = [&](const HubResponse& response, std::string_view bytes) {
            if (!std::exchange(started, true)) {
                const std::uint64_t start = body_offset(response, file, offset);
                progress.skip(-static_cast<std::int64_t>(offset - start));
                offset = start;
            }
            if (offset + bytes.size() > file.size) {
                fail("{} should have {} bytes, but the hub sends more", file.name, file.size);
            }
            on_bytes(offset, bytes);
            progress.add(bytes.size());
            offset += bytes.size();
            if (offset > furthest) {
                furthest = offset;
                failures = 0;
            }
        };
        if (offset < file.size) {
            send({file_url(commit, file.name), options_.download_timeout, offset, on_body},
                 "file " + file.name);
        }
        if (offset < file.size) {
            throw TransientError(
                fmt::format("{} ended after {} of {} bytes", file.name, offset, file.size));
        }
    };
    retry(attempt);
}

std::string HubClient::file_url(const std::string& commit, const std::string& name) const {
    return fmt::format("{}/{}/resolve/{}/{}", options_.endpoint, id_, commit,
                       escaped_for_url(name, "/.-_"));
}

HubResponse HubClient::send(const HubRequest& request, std::string_view what) {
    HubResponse response = connection_.send(request);
    const long status = response.status;
    if (status / 100 == 2 || !response.redirect.empty()) {
        return response;
    }

    const std::string_view token_advice =
        options_.token.empty() ? "set HF_TOKEN" : "check that your token is valid and may read it";

    if (response.header("x-error-code") == "GatedRepo") {
        fail("the model is gated (HTTP {}); ask for access at https://huggingface.co/{}, and {}",
             status, id_, token_advice);
    }
    if (response.header("x-error-code") == "RevisionNotFound") {
        fail("the model has no branch, tag or commit \"{}\" (HTTP {}); check --revision",
             options_.revision, status);
    }
    // Without a token, the hub answers 401 for a model that does not exist.
    if (status == 401 || status == 404) {
        fail("the hub has no such {} (HTTP {}); check the spelling or, if it is private, {}", what,
             status, token_advice);
    }
    if (status == 403) {
        fail("the hub refuses access to the {} (HTTP 403); {}", what, token_advice);
    }
    const std::string message = fmt::format("the hub answers HTTP {} for the {}", status, what);
    if (status == 408 || status == 429 || status >= 500) {
        throw TransientError(message, asked_wait(response));
    }
    throw Error(message);
}

void HubClient::retry(const std::function<void(int&)>& attempt) {
    for (int failures = 0;;) {
        try {
            attempt(failures);
            return;
        } catch (const TransientError& error) {
            if (++failures >= options_.attempts) {
                throw;
            }
            const auto wait = std::max<std::chrono::duration<double>>(
                options_.retry_delay * (1 << std::min(failures - 1, 8)), error.retry_after);

            log_warning("{}: {}; trying again in {:g} s", id_, error.what(), wait.count());
            std::this_thread::sleep_for(wait);
        }
    }
}

}  // namespace halfbyte
