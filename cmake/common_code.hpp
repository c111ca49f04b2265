// The libraries that most files use. clang-tidy and the sanitized build parse them only once, and
// the latter also compiles only once every function of theirs that is instantiated here.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <random>
#include <set>
#include <span>
#include <thread>
#include <variant>

namespace never_called {

using Json = nlohmann::ordered_json;

template <class T>
void use(Json& json, std::vector<T>& list, T value) {
    json = value;
    json = {{"key", value}, {"list", list}};
    json.push_back(value);
    value = json.value(fmt::format("{}", value), json.get<T>());

    list = std::vector<T>(list);
    list.resize(1);
    list.push_back(value);
    list.insert(list.end(), list.begin(), list.end());
    EXPECT_EQ(list, std::vector<T>{value});
    EXPECT_EQ(value, value) << value;
    EXPECT_EQ(json, value);
}

template void use(Json&, std::vector<int>&, int);
template void use(Json&, std::vector<std::int64_t>&, std::int64_t);
template void use(Json&, std::vector<float>&, float);
template void use(Json&, std::vector<double>&, double);
template void use(Json&, std::vector<std::string>&, std::string);

inline void use_json(Json& json, const Json& other, const std::string& text) {
    json = {Json::parse(text), Json::parse(std::string_view(text)), Json::parse(text.c_str())};
    json = {other.dump(), other["key"], other[text], other[0], other.at("key"), other.at(0)};
    json = {other.contains("key"), other.contains(text), other.find(text) == other.end()};
    json["key"] = json[text] = json[0] = Json::array();
    json.update(other);
    json.erase(text);
    for (const auto& [key, value] : other.items()) {
        json.emplace(key, Json(value));
    }
    EXPECT_EQ(json, other);
}

}  // namespace never_called
