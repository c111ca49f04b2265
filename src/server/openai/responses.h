#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/json.h"
#include "server/fields/field.h"
#include "server/reply.h"

namespace halfbyte::openai {

/// The type of a client's search for tools, and the name by which the model calls it.
inline constexpr const char* kToolSearch = "tool_search";

/// The name that the model sees for an item with a `name`, and perhaps a `namespace`.
std::string flat_name(const Field& item);

/// A tool as the client declared it. The model sees every one as a plain function.
struct ClientTool {
    std::string name;
    std::string space;    // the namespace that holds it, if any
    bool custom = false;  // it takes one text, which the model gives as the argument `input`
    bool search = false;
};

/// By the names that the model sees.
using ClientTools = std::map<std::string, ClientTool>;

/// `echo` has the members of a response that repeat its request.
std::unique_ptr<ReplyFormat> make_response_format(const Json& echo, ClientTools tools,
                                                  int json_depth);

}  // namespace halfbyte::openai
