#include "model/arch/architectures.h"

namespace halfbyte {

void read_llama(const HfConfig& hf, ModelConfig& config) {
    read_grouped_query_attention(hf, config);
    config.input_bias = config.output_bias = hf.flag("attention_bias");
}

const Architecture kLlama = {
    .model_type = "llama",
    .read = read_llama,
    .defaults = R"({
        "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008,
        "num_hidden_layers": 32, "num_attention_heads": 32, "max_position_embeddings": 2048,
        "rms_norm_eps": 1e-6})",
};

}  // namespace halfbyte
