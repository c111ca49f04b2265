#include "cli/launch_line.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <set>

#include "base/user_files.h"

namespace halfbyte {
namespace {

constexpr std::string_view kConfigName = "--config";

struct Setting {
    const Flag* flag;
    std::string name;  // in full
    std::string value;
};

/// The flag with this name, or else the only one whose name starts so.
Setting look_up(const Flags& flags, const std::string& given) {
    std::vector<Setting> candidates;
    for (const Flag& flag : flags) {
        for (const std::string& name : split_list(flag.names)) {
            if (name == given) {
                return {&flag, name};
            }
            if (name.starts_with(given) &&
                (candidates.empty() || candidates.back().flag != &flag)) {
                candidates.push_back({&flag, name});
            }
        }
    }
    // What follows the name may be a key.
    if (const std::size_t end = given.find_first_of(" \t:="); end != std::string::npos) {
        fail("{} is joined to what follows it: a flag and its value must be given apart",
             given.substr(0, end));
    }
    if (candidates.empty()) {
        refuse_unknown_flag(flags, given);
    }
    if (candidates.size() > 1) {
        fail("{} could mean {} or {}", given, candidates[0].name, candidates[1].name);
    }
    return candidates.front();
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

/// Nothing for a switch that is off.
std::optional<Setting> read_entry(const Flags& flags, const std::string& key,
                                  const YAML::Node& value, std::set<const Flag*>& seen) {
    std::string name = key.starts_with("--") ? key : "--" + key;
    std::ranges::replace(name, '_', '-');
    Setting setting = look_up(flags, name);
    if (setting.name == kConfigName) {
        fail("a config file cannot name another");
    }
    if (!seen.insert(setting.flag).second) {
        fail("{} is set twice", key);
    }
    // Passing over it would leave a server open whose api-key was never filled in.
    if (value.IsNull()) {
        fail("{} has no value", key);
    }

    if (setting.flag->value_name.empty()) {
        bool on = false;
        if (!YAML::convert<bool>::decode(value, on)) {
            fail("{} must be true or false", key);
        }
        return on ? std::optional(setting) : std::nullopt;
    }
    if (!value.IsScalar() && !setting.flag->takes_list()) {
        fail("{} must have a single value", key);
    }
    setting.value = as_flag_value(value);
    return setting;
}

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

std::vector<Setting> read_config(const Flags& flags, const std::string& file) {
    std::vector<Setting> settings;
    std::set<const Flag*> seen;
    for (const auto& entry : load_yaml(file)) {
        try {
            if (auto setting = read_entry(flags, entry.first.Scalar(), entry.second, seen)) {
                settings.push_back(std::move(*setting));
            }
        } catch (const Error& error) {
            fail("{}: line {}: {}", file, entry.first.Mark().line + 1, error.what());
        }
    }
    return settings;
}

/// Reads the flag at `next` and its value, and moves past them.
Setting read_flag(const Flags& flags, const std::vector<std::string>& words, std::size_t& next) {
    const std::string& word = words[next++];
    const std::size_t equals = word.find('=');
    Setting setting = look_up(flags, word.substr(0, equals));
    const auto value_follows = [&] {
        return next < words.size() && !words[next].starts_with("--");
    };

    if (setting.flag->value_name.empty()) {
        if (equals != std::string::npos) {
            fail("{} takes no value", setting.name);
        }
    } else if (equals != std::string::npos) {
        setting.value = word.substr(equals + 1);
    } else if (value_follows()) {
        setting.value = words[next++];
        while (setting.flag->takes_list() && value_follows()) {
            setting.value += "," + words[next++];
        }
    } else {
        fail("{} needs a value", setting.name);
    }
    return setting;
}

}  // namespace

Flag config_flag() {
    return {std::string(kConfigName), "FILE.yaml",
            "More flags, as \"port: 30000\". The command line wins", "",
            [](const std::string& /*file*/) {}};
}

std::vector<std::string> expand_launch_line(const Flags& flags,
                                            const std::vector<std::string>& arguments) {
    std::vector<Setting> from_files;
    std::vector<Setting> given;
    std::string place = "after the command";
    for (std::size_t next = 0; next < arguments.size();) {
        if (is_among(arguments[next], {"-h", "--help"})) {
            return {"--help"};
        }
        if (!arguments[next].starts_with("--")) {
            // Not quoted, since it may be a key.
            fail("the word {} is neither a flag nor the value of one", place);
        }
        Setting setting = read_flag(flags, arguments, next);
        place = fmt::format("after {}{}", setting.name,
                            setting.flag->value_name.empty() ? "" : " and its value");
        if (setting.name == kConfigName) {
            std::ranges::move(read_config(flags, setting.value), std::back_inserter(from_files));
        } else {
            given.push_back(std::move(setting));
        }
    }

    std::vector<std::string> words;
    for (const std::vector<Setting>& settings : {from_files, given}) {
        for (const Setting& setting : settings) {
            words.push_back(setting.name);
            if (!setting.flag->value_name.empty()) {
                words.push_back(setting.value);
            }
        }
    }
    return words;
}

}  // namespace halfbyte
