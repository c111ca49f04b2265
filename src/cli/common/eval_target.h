#pragma once

#include "cli/flags/model_flags.h"
#include "runtime/local_model.h"
#include "server/server.h"
#include "toolkit/eval/endpoint.h"
#include "toolkit/eval/result_file.h"
#include "toolkit/eval/task.h"

namespace halfbyte {

struct TargetOptions {
    ModelOptions model;  // with a URL, its path is the model's name there
    eval::Settings local_flags;
    ApiOptions api;
    std::optional<int> timeout_seconds;
};

void add_target_flags(Flags& flags, TargetOptions& options);

/// The model under test. A local one is served on a free loopback port, so that it is asked
/// exactly as a remote one is.
class Target {
public:
    explicit Target(const TargetOptions& options);

    const std::string& name() const { return name_; }

    /// What else tells this model's answers from another's.
    eval::Settings system(const eval::Task& task, const eval::Decoding& decoding) const;

    /// The first call loads a local model.
    eval::Endpoint& endpoint();

private:
    TargetOptions options_;
    std::string name_;
    eval::Settings system_;

    std::optional<LocalModel> model_;
    std::optional<Server> server_;
    std::optional<eval::Endpoint> endpoint_;
};

}  // namespace halfbyte
