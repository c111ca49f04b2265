#include "cli/flags/access_flags.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/log.h"
#include "base/user_files.h"

namespace halfbyte {
namespace {

constexpr const char* kKeyVariable = "HALFBYTE_API_KEY";
constexpr const char* kAdminKeyVariable = "HALFBYTE_ADMIN_API_KEY";
constexpr const char* kKeyRule = "must not be empty, and must be ASCII without spaces";
constexpr std::size_t kShortestSoundKey = 16;

bool is_key(std::string_view text) {
    return !text.empty() && std::ranges::all_of(text, [](char c) { return c > ' ' && c <= '~'; });
}

Flag key_flag(std::string name, std::string& key, std::string help) {
    const auto set = [&key](const std::string& text) {
        if (!is_key(text)) {
            fail("{}", kKeyRule);
        }
        key = text;
    };
    return {std::move(name), "KEY", std::move(help), "", set};
}

Flag key_file_flag(std::string name, std::string& file, std::string help) {
    const auto set = [&file](const std::string& text) {
        if (text.empty()) {
            fail("must not be empty");
        }
        file = text;
    };
    return {std::move(name), "FILE", std::move(help), "", set};
}

std::string parse_host(std::string_view text) {
    std::string name = host_name(text);
    if (name != "*" && (name.empty() || text.find_first_of("/* ") != std::string_view::npos)) {
        fail("must be * or names such as llm.example.com, but has '{}'", text);
    }
    return name;
}

std::string_view unwrapped(std::string_view text, char open, char close) {
    const bool wrapped = text.size() >= 2 && text.front() == open && text.back() == close;
    return wrapped ? text.substr(1, text.size() - 2) : text;
}

/// A config file's list comes in JSON's form, and so do vLLM's origins.
Flag names_flag(std::string name, std::string value_name, std::vector<std::string>& names,
                std::string (*parse)(std::string_view), std::string help) {
    const auto set = [&names, parse](const std::string& text) {
        names.clear();
        for (const std::string& item : split_list(unwrapped(text, '[', ']'))) {
            names.push_back(parse(unwrapped(item, '"', '"')));
        }
    };
    return {std::move(name), std::move(value_name), std::move(help), "", set};
}

/// A fence, a rule or a heading would be a key that anyone can guess. Base64 may end in '='.
bool looks_like_markup(std::string_view line) {
    const std::string_view unpadded = line.substr(0, line.find_last_not_of('=') + 1);
    return unpadded.find_first_of("\"'`[]{}<>,;:=") != std::string_view::npos ||
           std::ranges::none_of(line, [](char c) { return std::isalnum(c) != 0; });
}

/// A key a line. A comment begins with '#', at the start of a line or after a space.
std::vector<std::string> read_key_file(const std::string& file) {
    std::vector<std::string> keys;
    int number = 0;
    for (const std::string& line : split_list(read_user_text(file), '\n')) {
        ++number;
        if (line.empty() || line.starts_with('#')) {
            continue;
        }
        const std::string_view key =
            trimmed(std::string_view(line).substr(0, std::min(line.find(" #"), line.find("\t#"))));
        if (!is_key(key)) {
            fail("{}: line {}: must be one key, in ASCII and without spaces", file, number);
        }
        if (looks_like_markup(key)) {
            fail("{}: line {}: must be a key alone, without quotes, a name or separators", file,
                 number);
        }
        if (key.size() < kShortestSoundKey) {
            log_warning("{}: line {} is a key that is easy to guess. A heading needs a '#'", file,
                        number);
        }
        keys.emplace_back(key);
    }
    if (keys.empty()) {
        fail("{}: holds no key", file);
    }
    return keys;
}

std::vector<std::string> read_sources(const KeySources& sources, const char* variable) {
    std::vector<std::string> keys;
    if (!sources.file.empty()) {
        keys = read_key_file(sources.file);
    }
    if (!sources.key.empty()) {
        keys.push_back(sources.key);
    }

    const char* value = std::getenv(variable);
    if (value != nullptr && !keys.empty()) {
        log_warning("{} is not used, since a flag gives the key", variable);
    } else if (value != nullptr) {
        // A secret that was made from a file often ends in a newline.
        if (!is_key(trimmed(value))) {
            fail("{} {}", variable, kKeyRule);
        }
        keys.emplace_back(trimmed(value));
    }

    std::ranges::sort(keys);
    keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
    return keys;
}

}  // namespace

Flags access_flags(KeyOptions& keys, OriginRules& origins) {
    return {
        key_flag(
            "--api-key", keys.tenants.key,
            fmt::format("Demanded of every request but the probes. Default: {}", kKeyVariable)),
        key_file_flag("--api-key-file", keys.tenants.file,
                      "A key a line. Each is a tenant, with a prefix cache of its own"),
        key_flag("--admin-api-key", keys.admins.key,
                 fmt::format("Demanded to flush the cache. Default: {}", kAdminKeyVariable)),
        key_file_flag("--admin-api-key-file", keys.admins.file, "Such keys, one a line"),
        names_flag("--allowed-origins", "ORIGIN,...", origins.origins, parse_origin,
                   "Other sites whose pages may use the server, or *"),
        names_flag("--allowed-hosts", "NAME,...", origins.hosts, parse_host,
                   "Names for the server besides localhost, such as a proxy's, or *"),
    };
}

ApiKeys read_keys(const KeyOptions& options) {
    return {read_sources(options.tenants, kKeyVariable),
            read_sources(options.admins, kAdminKeyVariable)};
}

void log_access(const ApiKeys& keys, bool on_loopback) {
    if (!keys.tenants.empty() || !keys.admins.empty()) {
        log_info("Keys: {} for tenants, {} for admins", keys.tenants.size(), keys.admins.size());
    }
    if (keys.tenants.empty() && !on_loopback) {
        log_warning("Whoever reaches this address can use the server; see --api-key");
    }
}

}  // namespace halfbyte
