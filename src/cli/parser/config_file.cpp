#include "cli/parser/config_file.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>

#include "base/user_files.h"

namespace halfbyte {
namespace {

YAML::Node load_yaml(const std::string& file) {
    try {
        std::vector<YAML::Node> documents = YAML::LoadAll(read_user_text(file));
        std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
        if (documents.size() != 1 || !documents.front().IsMap()) {
            fail("{}: must be one YAML map of flags to values, such as \"port: 30000\"", file);
        }
        return documents.front();
    } catch (const YAML::Exception& error) {
        // After a colon it quotes the file, which may hold a key.
        fail("{}: line {}: is not valid YAML: {}", file, error.mark.line + 1,
             error.msg.substr(0, error.msg.find(':')));
    }
}

std::string as_flag_value(const YAML::Node& node) {
    if (node.IsScalar()) {
        return node.Scalar();
    }
    YAML::Emitter text;
    text.SetMapFormat(YAML::Flow);
    text.SetSeqFormat(YAML::Flow);
    text << node;
    return text.c_str();
}

std::vector<std::string> words_of_entry(const Flags& flags, const std::string& key,
                                        const YAML::Node& value, std::set<const Flag*>& seen) {
    std::string name = key.starts_with("--") ? key : "--" + key;
    std::ranges::replace(name, '_', '-');
    const Flag& flag = find_flag(flags, name);
    if (flag.names == kConfigFlag) {
        fail("a config file cannot name another");
    }
    if (!seen.insert(&flag).second) {
        fail("{} is set twice", key);
    }
    // Passing over it would leave a server open whose api-key was never filled in.
    if (value.IsNull()) {
        fail("{} has no value", key);
    }

    if (flag.is_switch()) {
        bool on = false;
        if (!YAML::convert<bool>::decode(value, on)) {
            fail("{} must be true or false", key);
        }
        return on ? std::vector{flag.name()} : std::vector<std::string>();
    }
    if (!value.IsScalar() && !flag.takes_list()) {
        fail("{} must have a single value", key);
    }
    return {flag.name(), as_flag_value(value)};
}

}  // namespace

std::vector<std::string> read_config_file(const Flags& flags, const std::string& file) {
    std::vector<std::string> words;
    std::set<const Flag*> seen;
    for (const auto& entry : load_yaml(file)) {
        try {
            std::ranges::move(words_of_entry(flags, entry.first.Scalar(), entry.second, seen),
                              std::back_inserter(words));
        } catch (const Error& error) {
            fail("{}: line {}: {}", file, entry.first.Mark().line + 1, error.what());
        }
    }
    return words;
}

}  // namespace halfbyte
