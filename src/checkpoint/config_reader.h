#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace halfbyte {

/// The first problem, with a count of the others.
std::string summarize_problems(const std::vector<std::string>& problems);

/// Typed access to an object of a JSON file, which notes problems and carries on, so that all
/// of them can be shown at once. A getter that notes one returns a value in the allowed range.
/// Copies and sections share their notes.
class ConfigReader {
public:
    /// Fails unless the file holds a JSON object.
    explicit ConfigReader(const std::filesystem::path& file);

    /// A reader that takes absent keys, though not null ones, from a JSON object.
    ConfigReader with_defaults(std::string_view json) const;

    /// Nothing if the key is absent, null or an empty object.
    std::optional<ConfigReader> section(const std::string& key) const;
    std::vector<std::string> keys() const;

    /// Whether the key has a value that is not null.
    bool has(const std::string& key) const;

    // Without `if_unset`, a value is required.
    int integer(const std::string& key, int min, int max, std::optional<int> if_unset = {}) const;
    double number(const std::string& key, double min, double max,
                  std::optional<double> if_unset = {}) const;
    bool flag(const std::string& key, bool if_unset = false) const;
    std::string text(const std::string& key, std::string_view if_unset = {}) const;

    // A lone value reads as a list of one, and no value as an empty list.
    std::vector<int> integers(const std::string& key, int min, int max) const;
    std::vector<std::string> texts(const std::string& key) const;

    /// Like `texts`, but passes over whatever is not a string instead of noting it.
    std::vector<std::string> texts_among(const std::string& key) const;

    /// Notes that a value makes no sense. Only the first note on a key is kept.
    void invalid(const std::string& key, const std::string& cause) const;

    /// Notes a sensible value that we cannot honour.
    void unsupported(const std::string& key, const std::string& cause) const;

    /// Whether nothing so far was invalid, and so whether values can be compared with each other.
    bool all_valid() const;

    /// Each names the file and the key.
    const std::vector<std::string>& problems() const;
    void fail_on_problems() const;

private:
    struct Document;

    const Json* find(const std::string& key) const;
    std::vector<const Json*> find_list(const std::string& key) const;

    void wrong_value(const std::string& key, const std::string& wanted, const Json* value) const;

    std::shared_ptr<Document> document_;
    const Json* object_ = nullptr;
    std::shared_ptr<const Json> defaults_;
    std::string prefix_;  // the path of a section, with a final dot
};

}  // namespace halfbyte
