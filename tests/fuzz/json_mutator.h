#pragma once

#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "fuzz/targets.h"

namespace halfbyte::fuzz {

/// Changes a JSON document as a tree. Nearly every change of its bytes would only break its syntax.
class JsonMutator {
public:
    using ChangeText = std::function<void(std::string&)>;

    /// New members and values come from the seeds.
    JsonMutator(const Inputs& seeds, ChangeText change_text);

    void mutate(Json& document, unsigned seed);

private:
    struct Place {
        Json* value;
        std::string key;  // of the nearest member that holds it
    };

    static void list_places(Json& value, const std::string& key, std::vector<Place>& places);

    template <class List>
    auto& any_of(List& list) {
        return *std::next(list.begin(), random_() % list.size());
    }

    void change_inside(Json& value, const std::string& key);
    void change_object(Json& object, const std::string& key);
    Json value_seen_under(const std::string& key);

    ChangeText change_text_;
    std::map<std::string, std::vector<Json>> seen_;  // by their keys
    std::minstd_rand random_;
};

}  // namespace halfbyte::fuzz
