#include "text/output/argument_types.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

namespace halfbyte {
namespace {

TEST(ArgumentTypes, AListThatManyReferencesLeadToIsReadOnce) {
    Json parameters = {{"$defs", {{"names", {{"enum", std::vector<std::string>(1000, "1")}}}}}};
    parameters["properties"]["k"]["anyOf"] =
        std::vector<Json>(100, Json::object({{"$ref", "#/$defs/names"}}));

    const ArgumentTypes types = argument_types(parameters, "k");
    EXPECT_TRUE(types.allows(ArgumentTypes::kString));
    EXPECT_EQ(types.named_strings.size(), 1000);
}

}  // namespace
}  // namespace halfbyte
