#include "checkpoint/exclude_patterns.h"

#include <gtest/gtest.h>

#include <array>

namespace halfbyte {
namespace {

constexpr std::array<std::string_view, 4> kNames = {
    "lm_head.weight",
    "model.layers.0.mlp.gate_proj.weight",
    "model.layers.10.mlp.experts.3.up_proj.weight_scale",
    "model.layers.10.self_attn.indexer.k_norm.bias",
};

TEST(ExcludePatterns, MatchNamesParentsGlobsAndExpressions) {
    for (const char* pattern :
         {"lm_head", "lm_head.weight", "model.layers.10", "model.layers.10.", "mlp.gate_proj",
          "model.layers.10.self_attn.indexer.k_norm.bias", "*lm_head", "*self_attn*",
          "model.layers.*.self_attn", "model.layers.?.mlp.gate_proj", "model.layers.1[0-9].*",
          "re:.*up_proj$", "re:model\\.layers\\.\\d+\\.mlp\\.experts", "re:indexer"}) {
        EXPECT_TRUE(pattern_matches_any(pattern, kNames)) << pattern;
    }
}

TEST(ExcludePatterns, DoNotMatchPiecesOfAName) {
    for (const char* pattern :
         {"", "head", "model.layers.1", "model.layers.0.mlp.gate", "mlp.gate", "*mlp.gate",
          "model.layers.1.*", "model.decoder.*", "re:.*mlp.gate$", "re:^layers", "re:(unclosed"}) {
        EXPECT_FALSE(pattern_matches_any(pattern, kNames)) << pattern;
    }
}

}  // namespace
}  // namespace halfbyte
