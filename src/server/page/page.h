#pragma once

#include "server/http/http.h"

namespace halfbyte {

/// The chat and the plots. It is the same for every model and holds no secret.
HttpResponse page_response();

}  // namespace halfbyte
