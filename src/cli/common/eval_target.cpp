#include "cli/common/eval_target.h"

#include <set>

#include "base/fingerprint.h"
#include "checkpoint/hub/hub.h"
#include "cli/eval.h"
#include "cli/flags/client_flags.h"
#include "toolkit/common/activations.h"
#include "toolkit/eval/migration.h"

namespace halfbyte {
namespace {

constexpr int kRemoteTimeoutSeconds = 3600;

/// Changes when a checkpoint is written again, whose old answers must then not be resumed.
std::string fingerprint_checkpoint(const std::filesystem::path& folder) {
    std::set<std::string> files;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
        const std::string name = entry.path().filename();
        if (entry.is_regular_file() &&
            (name.ends_with(".safetensors") || name.ends_with(".jinja") ||
             name.ends_with("config.json"))) {
            files.insert(fmt::format("{} {} {}\n", name, entry.file_size(),
                                     entry.last_write_time().time_since_epoch().count()));
        }
    }
    std::string all;
    for (const std::string& file : files) {
        all += file;
    }
    return fingerprint_of(all);
}

ApiOptions remote_api(const TargetOptions& options) {
    if (!options.local_flags.empty()) {
        fail("--{} is for a local model, and cannot change the server at --base-url",
             options.local_flags.begin()->first);
    }
    ApiOptions api = options.api;
    api.api_key = client_key(api);
    api.timeout = std::chrono::seconds(options.timeout_seconds.value_or(kRemoteTimeoutSeconds));
    return api;
}

}  // namespace

void add_target_flags(Flags& flags, TargetOptions& options) {
    Flag model = model_path_flag(options.model.model_path);
    model.help += "; with --base-url, the model's name there";
    add_group(flags, "The model",
              {
                  model,
                  text_flag("--base-url", "URL", options.api.base_url,
                            "Any OpenAI-compatible server, instead of a local model"),
                  client_key_flag(options.api.api_key),
                  number_flag("--timeout", options.timeout_seconds, {1, 1'000'000},
                              "Seconds for one answer. Default: 3600, and none for a local model"),
                  number_flag("--retries", options.api.retries, {0, 100},
                              "After a broken connection, 429 or 5xx"),
              });

    Flags local = engine_flags(options.model);
    local.push_back(revision_flag(options.model.revision));
    local.push_back(chat_template_flag(options.model.chat_template));
    add_group(flags, "A local model", recorded(std::move(local), options.local_flags));
}

Target::Target(const TargetOptions& options) : options_(options), name_(options.model.model_path) {
    if (!options.api.base_url.empty()) {
        endpoint_.emplace(remote_api(options), name_);
        name_ = endpoint_->model();
        system_ = endpoint_->identity();
        return;
    }
    if (name_.empty()) {
        fail("name a local model with --model-path, or a server with --base-url");
    }
    options_.model.model_path = resolve_model(name_, options.model.revision, read_model_config);
    options_.model.revision = kMainRevision;  // the folder is that revision
    system_ = affecting_results(options.local_flags);
    system_["checkpoint"] = fingerprint_checkpoint(options_.model.model_path);
    if (const auto activations =
            describe_activations(options.model.activations, options_.model.model_path)) {
        system_["activations"] = *activations;
    }
}

eval::Settings Target::system(const eval::Task& task, const eval::Decoding& decoding) const {
    eval::Settings system = system_;
    if (options_.api.base_url.empty()) {
        system.merge(eval::changes_since_release(options_.model.model_path, task, decoding));
    }
    return system;
}

eval::Endpoint& Target::endpoint() {
    if (!endpoint_) {
        model_.emplace(options_.model);
        server_.emplace(ServerOptions{.port = 0});
        server_->serve(model_->served(name_));
        endpoint_.emplace(
            ApiOptions{.base_url = server_->url(),
                       .timeout = std::chrono::seconds(options_.timeout_seconds.value_or(0)),
                       .retries = options_.api.retries},
            name_);
    }
    return *endpoint_;
}

}  // namespace halfbyte
