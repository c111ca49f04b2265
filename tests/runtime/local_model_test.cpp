#include "runtime/local_model.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "support/temp_folder.h"

namespace halfbyte {
namespace {

TEST(LocalModel, StopsWhereItsDialectDoesThoughTheConfigsDoNotSaySo) {
    const TempFolder folder;
    std::filesystem::copy("models/tiny-glm", folder.path());
    const TokenId end_of_text = Tokenizer(folder.path()).find("<|endoftext|>").value();
    for (const char* name : {"config.json", "generation_config.json"}) {
        Json config = read_json_file(folder / name);
        config["eos_token_id"] = end_of_text;
        folder.write(name, config.dump());
    }

    LocalModel local({.model_path = folder.path(), .threads = 1, .tuning_table = "none"});
    const ServedModel model = local.served();
    EXPECT_THAT(model.defaults.stop_tokens,
                testing::UnorderedElementsAre(end_of_text, model.tokenizer.find("<|user|>").value(),
                                              model.tokenizer.find("<|observation|>").value()));
}

}  // namespace
}  // namespace halfbyte
