#pragma once

// Text to run a model over: plain text, or records of texts, prompts or conversations.

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace halfbyte {

/// A whole text, or one message of a conversation. It is trimmed and not empty.
struct Passage {
    enum class Role { prose, question, other };

    std::string text;
    Role role = Role::prose;
};

struct Documents {
    std::string_view kind;  // of the first record: "text", "prompts", "messages" or "sharegpt"
    std::vector<std::vector<Passage>> records;  // at least one, and none empty
    bool whole = true;                          // or else the file goes on
};

/// The records in a file's first `most_bytes`. A file that is not a table, and neither is named
/// nor, if it `may_hold_json`, begins as JSON, is one passage. Records with no text, which stand
/// for blank lines in some data sets, are passed over.
Documents read_passages(const std::filesystem::path& path, std::size_t most_bytes,
                        bool may_hold_json = true);

/// Each record of a .jsonl, .json or .csv file as one text, or else the whole file as one.
std::vector<std::string> read_documents(const std::filesystem::path& path);

}  // namespace halfbyte
