#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cli/flags/flags.h"
#include "runtime/loading/model_options.h"
#include "runtime/served_model.h"
#include "server/server.h"

namespace halfbyte {

/// How the API presents a model. What is not set is detected from its template.
struct ApiFlags {
    std::optional<const ThinkingTags*> reasoning;
    std::optional<const CallSyntax*> calls;
    std::string template_defaults = "{}";
    ModelCard card;
};

Flags api_flags(ApiFlags& options, ServerOptions& server);

/// Gives `model` its parsers, which it logs, and its card.
void apply_api_flags(ServedModel& model, const ApiFlags& options, const ModelOptions& loaded,
                     const std::filesystem::path& folder);

}  // namespace halfbyte
