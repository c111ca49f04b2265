#pragma once

#include <string>

#include "cli/flags/flags.h"
#include "server/server.h"

namespace halfbyte {

/// Where one kind of key may come from, besides the environment.
struct KeySources {
    std::string key;
    std::string file;
};

struct KeyOptions {
    KeySources tenants;
    KeySources admins;
};

/// Who may use the server: keys, origins and host names.
Flags access_flags(KeyOptions& keys, OriginRules& origins);

/// Throws Error for a source that is given but holds no key, so that no slip leaves the server
/// open. No error quotes a key.
ApiKeys read_keys(const KeyOptions& options);

/// Says how many keys there are, and warns of what they leave open.
void log_access(const ApiKeys& keys, bool on_loopback);

}  // namespace halfbyte
