#pragma once

#include <string>
#include <utility>

#include "base/error.h"

namespace halfbyte {

/// A failed request, in no protocol's shape yet.
class ApiError : public Error {
public:
    ApiError(int status, const std::string& message, std::string param = {}, std::string code = {})
        : Error(message), status(status), param(std::move(param)), code(std::move(code)) {}

    int status;
    std::string param;            // the field at fault, if there is one
    std::string code;             // for a program to tell causes apart, if it has need to
    int retry_after_seconds = 1;  // of a 429 or a 503
};

/// The exception being handled, with the status that it deserves. Call it in a catch block.
ApiError current_api_error();

}  // namespace halfbyte
