#include "fuzz/targets.h"

#include <algorithm>
#include <array>

namespace halfbyte::fuzz {

bool Target::accepts(std::string_view input) const {
    try {
        run(input);
        return true;
    } catch (const Error&) {
        return false;
    }
}

Inputs Target::listed(const char* kind) const {
    const Json file = read_json_file(fmt::format("tests/fuzz/inputs/{}.json", name));
    Inputs inputs;
    for (const Json& input : member(file, kind)) {
        inputs.push_back(bytes_of(input));
    }
    return inputs;
}

std::span<const Target> all_targets() {
    static constexpr std::array kTargets = {
        Target{"safetensors", run_safetensors, safetensors_seeds},
        Target{"config", run_config, config_seeds},
        Target{"tokenizer", run_tokenizer, tokenizer_seeds},
        Target{"jinja", run_jinja, jinja_seeds},
        Target{"output", run_output},
        Target{"grammar", run_grammar, grammar_seeds},
        Target{"requests", run_request, request_seeds},
    };
    return kTargets;
}

Json described(std::string_view input) {
    Json json = Json::parse(input, nullptr, false);
    return json.is_object() ? std::move(json) : Json();
}

const Json& member(const Json& object, const char* key) {
    static const Json none;
    const auto found = object.find(key);
    return found == object.end() ? none : *found;
}

std::string bytes_of(const Json& value) {
    return value.is_string() ? value.get<std::string>()
                             : value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

int choice_of(const Json& object, const char* key, std::initializer_list<std::string_view> words) {
    const auto found = std::ranges::find(words, bytes_of(member(object, key)));
    return found == words.end() ? 0 : static_cast<int>(found - words.begin());
}

void lay_out(const TempFolder& folder, const Json& files,
             std::initializer_list<const char*> names) {
    for (const char* name : names) {
        std::filesystem::remove(folder / name);
        if (const Json& content = member(files, name); !content.is_null()) {
            folder.write(name, bytes_of(content));
        }
    }
}

Json gather(const std::filesystem::path& folder, std::initializer_list<const char*> names) {
    Json files = Json::object();
    for (const char* name : names) {
        if (std::filesystem::exists(folder / name)) {
            files[name] = read_json_file(folder / name);
        }
    }
    return files;
}

}  // namespace halfbyte::fuzz
