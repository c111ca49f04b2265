#pragma once

#include <filesystem>
#include <map>

#include "base/json.h"
#include "text/tokenizer/spec.h"

namespace halfbyte {

/// tokenizer.json, with the changes that transformers makes to it for the folder's other files,
/// or else Kimi's tiktoken.model.
TokenizerSpec load_tokenizer_spec(const std::filesystem::path& folder);

/// tokenizer.json as it stands. Refuses, by name, whatever is not byte-level BPE.
TokenizerSpec read_tokenizer_json(const std::filesystem::path& path);

/// `declared` has the special tokens of tokenizer_config.json, by id.
TokenizerSpec read_tiktoken_model(const std::filesystem::path& path,
                                  const std::map<TokenId, AddedToken>& declared);

/// From a string, which makes a special token, or from an object of flags.
AddedToken read_added_token(const Json& entry, bool make_special = false);

/// Ids index a table, so a damaged file must not be able to name a huge one.
TokenId read_token_id(const Json& id);

}  // namespace halfbyte
