#include "checkpoint/config_reader.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <set>

#include "base/error.h"

namespace halfbyte {
namespace {

bool is_number_in(const Json* value, double min, double max) {
    return value != nullptr && value->is_number() && value->get<double>() >= min &&
           value->get<double>() <= max;
}

bool is_integer_in(const Json* value, int min, int max) {
    return is_number_in(value, min, max) &&
           std::trunc(value->get<double>()) == value->get<double>();
}

std::string describe(const Json& value) {
    if (value.is_structured()) {
        return value.is_array() ? "a list" : "an object";
    }
    constexpr std::size_t kShown = 60;
    const std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
    return text.size() <= kShown ? text : text.substr(0, kShown) + "...";
}

}  // namespace

std::string summarize_problems(const std::vector<std::string>& problems) {
    if (problems.size() == 1) {
        return problems.front();
    }
    return fmt::format("{} (and {} more; `halfbyte inspect` lists every problem)", problems.front(),
                       problems.size() - 1);
}

struct ConfigReader::Document {
    std::string path;
    Json root;
    std::vector<std::string> problems;
    std::set<std::string> noted_keys;
    bool all_valid = true;
};

ConfigReader::ConfigReader(const std::filesystem::path& file)
    : document_(std::make_shared<Document>()), object_(&document_->root) {
    document_->path = file.string();
    document_->root = read_json_file(file);
    if (!object_->is_object()) {
        fail("{}: must hold a JSON object, not {}", file.string(), describe(*object_));
    }
}

ConfigReader ConfigReader::with_defaults(std::string_view json) const {
    ConfigReader reader = *this;
    reader.defaults_ = std::make_shared<const Json>(Json::parse(json));
    return reader;
}

std::optional<ConfigReader> ConfigReader::section(const std::string& key) const {
    const Json* value = find(key);
    if (value != nullptr && !value->is_object()) {
        wrong_value(key, "an object", value);
        return std::nullopt;
    }
    if (value == nullptr || value->empty()) {
        return std::nullopt;
    }
    ConfigReader reader = *this;
    reader.object_ = value;
    reader.defaults_ = nullptr;
    reader.prefix_ += key + ".";
    return reader;
}

std::vector<std::string> ConfigReader::keys() const {
    std::vector<std::string> keys;
    for (auto entry = object_->begin(); entry != object_->end(); ++entry) {
        keys.push_back(entry.key());
    }
    return keys;
}

bool ConfigReader::has(const std::string& key) const {
    return find(key) != nullptr;
}

int ConfigReader::integer(const std::string& key, int min, int max,
                          std::optional<int> if_unset) const {
    const Json* value = find(key);
    if (is_integer_in(value, min, max)) {
        return value->get<int>();
    }
    if (value != nullptr || !if_unset) {
        wrong_value(key, fmt::format("a whole number from {} to {}", min, max), value);
    }
    return if_unset.value_or(min);
}

double ConfigReader::number(const std::string& key, double min, double max,
                            std::optional<double> if_unset) const {
    const Json* value = find(key);
    if (is_number_in(value, min, max)) {
        return value->get<double>();
    }
    if (value != nullptr || !if_unset) {
        wrong_value(key, fmt::format("a number from {:g} to {:g}", min, max), value);
    }
    return if_unset.value_or(min);
}

bool ConfigReader::flag(const std::string& key, bool if_unset) const {
    const Json* value = find(key);
    if (value != nullptr && !value->is_boolean()) {
        wrong_value(key, "true or false", value);
        return if_unset;
    }
    return value != nullptr ? value->get<bool>() : if_unset;
}

std::string ConfigReader::text(const std::string& key, std::string_view if_unset) const {
    const Json* value = find(key);
    if (value != nullptr && !value->is_string()) {
        wrong_value(key, "a string", value);
        return std::string(if_unset);
    }
    return value != nullptr ? value->get<std::string>() : std::string(if_unset);
}

std::vector<int> ConfigReader::integers(const std::string& key, int min, int max) const {
    std::vector<int> values;
    for (const Json* item : find_list(key)) {
        if (!is_integer_in(item, min, max)) {
            wrong_value(key, fmt::format("whole numbers from {} to {}", min, max), item);
            return {};
        }
        values.push_back(item->get<int>());
    }
    return values;
}

std::vector<std::string> ConfigReader::texts(const std::string& key) const {
    for (const Json* item : find_list(key)) {
        if (!item->is_string()) {
            wrong_value(key, "strings", item);
            return {};
        }
    }
    return texts_among(key);
}

std::vector<std::string> ConfigReader::texts_among(const std::string& key) const {
    std::vector<std::string> values;
    for (const Json* item : find_list(key)) {
        if (item->is_string()) {
            values.push_back(item->get<std::string>());
        }
    }
    return values;
}

void ConfigReader::invalid(const std::string& key, const std::string& cause) const {
    document_->all_valid = false;
    unsupported(key, cause);
}

void ConfigReader::unsupported(const std::string& key, const std::string& cause) const {
    if (document_->noted_keys.insert(prefix_ + key).second) {
        document_->problems.push_back(
            fmt::format("{}: {}{} {}", document_->path, prefix_, key, cause));
    }
}

bool ConfigReader::all_valid() const {
    return document_->all_valid;
}

const std::vector<std::string>& ConfigReader::problems() const {
    return document_->problems;
}

void ConfigReader::fail_on_problems() const {
    if (!problems().empty()) {
        throw Error(summarize_problems(problems()));
    }
}

const Json* ConfigReader::find(const std::string& key) const {
    for (const Json* object : {object_, defaults_.get()}) {
        if (object != nullptr && object->contains(key)) {
            const Json& value = object->at(key);
            return value.is_null() ? nullptr : &value;
        }
    }
    return nullptr;
}

std::vector<const Json*> ConfigReader::find_list(const std::string& key) const {
    const Json* value = find(key);
    if (value == nullptr) {
        return {};
    }
    if (!value->is_array()) {
        return {value};
    }
    std::vector<const Json*> items;
    for (const Json& item : *value) {
        items.push_back(&item);
    }
    return items;
}

void ConfigReader::wrong_value(const std::string& key, const std::string& wanted,
                               const Json* value) const {
    invalid(key, value == nullptr ? fmt::format("is missing or null; it must be {}", wanted)
                                  : fmt::format("must be {}, not {}", wanted, describe(*value)));
}

}  // namespace halfbyte
