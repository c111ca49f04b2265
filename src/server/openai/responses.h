#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/json.h"
#include "server/reply.h"

namespace halfbyte::openai {

/// A tool as the client declared it. The model sees every one as a plain function.
struct ClientTool {
    std::string name;
    std::string space;    // the namespace that holds it, if any
    bool custom = false;  // it takes one text, which the model gives as the argument `input`
};

/// By the names that the model sees.
using ClientTools = std::map<std::string, ClientTool>;

/// `echo` has the members of a response that repeat its request.
std::unique_ptr<ReplyFormat> make_response_format(Json echo, ClientTools tools);

}  // namespace halfbyte::openai
