#include "cli/parser/launch_line.h"

#include <algorithm>

#include "cli/parser/config_file.h"

namespace halfbyte {
namespace {

/// The value of the flag before `next`, which moves past it. A list may be several words.
std::string take_value(const Flag& flag, const std::vector<std::string>& words, std::size_t& next) {
    const auto value_follows = [&] {
        return next < words.size() && !words[next].starts_with("--");
    };
    const std::string& word = words[next - 1];
    if (const std::size_t equals = word.find('='); equals != std::string::npos) {
        if (flag.is_switch()) {
            fail("{} takes no value", flag.name());
        }
        return word.substr(equals + 1);
    }
    if (flag.is_switch()) {
        return "";
    }
    if (!value_follows()) {
        fail("{} needs a value", flag.name());
    }
    std::string value = words[next++];
    while (flag.takes_list() && value_follows()) {
        value += "," + words[next++];
    }
    return value;
}

}  // namespace

Flag config_flag() {
    return {kConfigFlag, "FILE.yaml", "More flags, as \"port: 30000\". The command line wins", "",
            [](const std::string& /*file*/) {}};
}

bool is_bare_launch_line(const std::vector<std::string>& words) {
    // It has at least a model's flag and its value.
    const std::string& first = words.front();
    return first.starts_with("--") && (words.size() > 1 || first.find('=') != std::string::npos);
}

std::vector<std::string> expand_launch_line(const Flags& flags,
                                            const std::vector<std::string>& words) {
    std::vector<std::string> from_files;
    std::vector<std::string> given;
    std::string place = "after the command";
    for (std::size_t next = 0; next < words.size();) {
        const std::string& word = words[next++];
        if (!word.starts_with("--")) {
            // Not quoted, since it may be a key.
            fail("the word {} is neither a flag nor the value of one", place);
        }
        const Flag& flag = find_flag(flags, word.substr(0, word.find('=')));
        const std::string value = take_value(flag, words, next);
        place = fmt::format("after {}{}", flag.name(), flag.is_switch() ? "" : " and its value");

        if (flag.names == kConfigFlag) {
            std::ranges::move(read_config_file(flags, value), std::back_inserter(from_files));
        } else if (flag.is_switch()) {
            given.push_back(flag.name());
        } else {
            given.insert(given.end(), {flag.name(), value});
        }
    }
    given.insert(given.begin(), from_files.begin(), from_files.end());
    return given;
}

}  // namespace halfbyte
