#include "checkpoint/hub/hub.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "base/strings.h"
#include "checkpoint/file_names.h"
#include "checkpoint/hub/cache.h"
#include "checkpoint/hub/client.h"
#include "checkpoint/shards.h"

namespace halfbyte {
namespace {

namespace fs = std::filesystem;

constexpr std::array kOptionalFiles{"generation_config.json",  "tokenizer_config.json",
                                    "special_tokens_map.json", "added_tokens.json",
                                    "chat_template.jinja",     "chat_template.json"};

bool is_id_part(std::string_view part) {
    const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
    return !part.empty() && part.size() <= 96 && is_word(part.front()) && is_word(part.back()) &&
           std::ranges::all_of(part, [&](char c) { return is_word(c) || c == '-' || c == '.'; }) &&
           part.find("--") == std::string_view::npos && part.find("..") == std::string_view::npos;
}

/// "name" or "organization/name".
bool is_hub_id(std::string_view text) {
    const std::size_t slash = text.find('/');
    return is_id_part(text.substr(0, slash)) &&
           (slash == std::string_view::npos || is_id_part(text.substr(slash + 1)));
}

/// False for a hub id. Throws if it is neither.
bool is_folder(const std::string& folder_or_id, const std::string& revision) {
    std::error_code error;
    const fs::file_status status = fs::status(folder_or_id, error);
    if (fs::is_directory(status)) {
        if (revision != kMainRevision) {
            fail("{}: is a folder, and only a hub id has a --revision", folder_or_id);
        }
        return true;
    }
    if (fs::exists(status)) {
        fail("{}: is a file; give the folder that holds the model's config.json", folder_or_id);
    }
    if (!is_hub_id(folder_or_id)) {
        fail("\"{}\": cannot be opened as a folder ({}), and is not a hub id such as org/name",
             folder_or_id, error.message());
    }
    return false;
}

/// It becomes a part of a URL and of a path in the cache.
void check_revision(const std::string& revision) {
    for (const std::string& part : split_list(revision, '/')) {
        if (part.empty() || part.starts_with('.') || !stays_inside_folder(part)) {
            fail("--revision: \"{}\" is not the name of a branch, a tag or a commit", revision);
        }
    }
}

/// As in transformers, a single file wins over an index.
std::set<std::string> weight_files(const fs::path& snapshot, bool has_single_file) {
    if (has_single_file || !fs::exists(snapshot / kShardIndexFile)) {
        return {kSingleWeightsFile};
    }
    std::set<std::string> shards;
    for (const auto& [shard, tensors] : read_shard_index(snapshot / kShardIndexFile)) {
        if (!shard.ends_with(".safetensors")) {
            fail("{} names \"{}\", which is not a safetensors file inside the model's folder",
                 kShardIndexFile, shard);
        }
        shards.insert(shard);
    }
    return shards;
}

/// Everything that we need but the weights.
std::set<std::string> small_files(const HubListing& listing, bool with_side_files) {
    if (!listing.files.contains(kShardIndexFile) && !listing.files.contains(kSingleWeightsFile)) {
        fail("the model has no safetensors weights ({} or {}); other formats are not supported",
             kSingleWeightsFile, kShardIndexFile);
    }
    const auto is_listed = [&](const char* name) { return listing.files.contains(name); };
    if (!is_listed("config.json")) {
        fail("the model has no config.json");
    }
    if (std::ranges::none_of(kTokenizerFiles, is_listed)) {
        fail("the model has no {} or {}", kTokenizerFiles[0], kTokenizerFiles[1]);
    }
    std::set<std::string> names{"config.json"};
    for (const std::string& name : listing.files) {
        const bool is_template = fs::path(name).parent_path() == "additional_chat_templates" &&
                                 name.ends_with(".jinja") && stays_inside_folder(name);
        // The licence always comes, so that a copy which is quantized offline has it too.
        const bool travels = with_side_files ? is_side_file(name) : is_licence(name);
        if (is_template || (travels && stays_inside_folder(name)) || name == kShardIndexFile ||
            std::ranges::count(kTokenizerFiles, name) > 0 ||
            std::ranges::count(kOptionalFiles, name) > 0) {
            names.insert(name);
        }
    }
    return names;
}

/// The snapshot of a revision, if it has all that a model needs.
std::optional<fs::path> complete_copy(const HubCache& cache, const std::string& revision) {
    const std::optional<std::string> commit = cache.commit_of(revision);
    if (!commit) {
        return std::nullopt;
    }
    const fs::path snapshot = cache.snapshot(*commit);
    const auto is_there = [&](const std::string& name) { return fs::exists(snapshot / name); };
    const bool complete =
        is_there("config.json") && has_tokenizer(snapshot) &&
        std::ranges::all_of(weight_files(snapshot, is_there(kSingleWeightsFile)), is_there);
    return complete ? std::optional(snapshot) : std::nullopt;
}

/// The hub has the model, but halfbyte cannot run it.
class UnsupportedModel : public Error {
public:
    using Error::Error;
};

void judge_config(const fs::path& snapshot, const HubOptions& options) {
    try {
        if (options.check_config) {
            options.check_config(snapshot / "config.json");
        }
    } catch (const Error& error) {
        // The cache's long path would only bury the cause.
        const std::string folder = (snapshot / "").string();
        const std::string cause = error.what();
        throw UnsupportedModel(cause.substr(cause.starts_with(folder) ? folder.size() : 0));
    }
}

fs::path download(const std::string& id, const HubListing& listing, const HubOptions& options) {
    const HubCache cache(options.cache, id);
    fs::path snapshot = cache.snapshot(listing.commit);
    if (options.check_config && listing.files.contains("config.json")) {
        download_files(options, id, listing.commit, {"config.json"});
        judge_config(snapshot, options);
    }
    download_files(options, id, listing.commit, small_files(listing, options.with_side_files));
    if (!options.with_weights) {
        return snapshot;
    }

    const std::set<std::string> weights =
        weight_files(snapshot, listing.files.contains(kSingleWeightsFile));
    for (const std::string& name : weights) {
        if (!listing.files.contains(name)) {
            fail("{} names {}, which the hub does not have", kShardIndexFile, name);
        }
    }
    download_files(options, id, listing.commit, weights);

    // Last, so that an update that is cut short leaves the older copy in use.
    cache.set_commit(options.revision, listing.commit);
    return snapshot;
}

fs::path resolve_id(const std::string& id, const HubOptions& options) {
    const HubCache cache(options.cache, id);
    if (options.offline) {
        if (auto copy = complete_copy(cache, options.revision)) {
            return *copy;
        }
        fail("HF_HUB_OFFLINE is set, and {} holds no complete copy of the revision {}",
             options.cache.string(), options.revision);
    }

    // With a copy to fall back on, an unreachable hub should not hold up the start.
    HubOptions for_listing = options;
    if (complete_copy(cache, options.revision)) {
        for_listing.attempts = 1;
    }
    bool may_fall_back = true;
    try {
        const HubListing listing = HubClient(for_listing, id).list();
        may_fall_back = !options.with_side_files;  // the copy may lack the very file that fails
        return download(id, listing, options);
    } catch (const std::runtime_error& error) {
        if (auto copy = complete_copy(cache, options.revision); copy && may_fall_back) {
            judge_config(*copy, options);
            log_warning("{}: using the cached copy, since {}", id, error.what());
            return *copy;
        }
        throw;
    }
}

}  // namespace

fs::path resolve_model(const std::string& folder_or_id, const std::string& revision,
                       ConfigCheck check_config) {
    if (is_folder(folder_or_id, revision)) {
        return folder_or_id;
    }
    HubOptions options = HubOptions::from_environment();
    options.revision = revision;
    options.check_config = std::move(check_config);
    return resolve_model(folder_or_id, options);
}

fs::path resolve_model(const std::string& folder_or_id, const HubOptions& options) {
    if (is_folder(folder_or_id, options.revision)) {
        return folder_or_id;
    }
    check_revision(options.revision);
    try {
        return resolve_id(folder_or_id, options);
    } catch (const UnsupportedModel& error) {
        fail("{}: {}", folder_or_id, error.what());
    } catch (const std::runtime_error& error) {  // ours, or the file system's
        fail("{}: is not a folder, and cannot be had from the hub: {}", folder_or_id, error.what());
    }
}

}  // namespace halfbyte
