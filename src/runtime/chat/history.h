#pragma once

#include <string_view>

#include "base/json.h"
#include "text/template_traits.h"

namespace halfbyte {

/// Arranges the messages among `variables` so that the template shows the model all of them, in
/// the right order. Throws InvalidRequest for what it would still drop.
void fit_history(Json& variables, const TemplateTraits& traits, std::string_view messages_field);

}  // namespace halfbyte
