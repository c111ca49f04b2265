#include "runtime/loading/model_options.h"

#include "device/cpu/cpu_backend.h"
#include "runtime/loading/devices.h"

namespace halfbyte {

Layout LayoutOptions::chosen() const {
    Layout result = layout;
    result.ep = experts_on_all_ranks ? layout.tp : layout.ep;
    result.dp_attention = layout.dp_attention && layout.dp > 1;
    if (attention_groups > 1) {
        if (layout.dp > 1 && !(layout.dp_attention && layout.dp == attention_groups)) {
            fail("--attn-dp-size {} cannot be given along with --dp {}", attention_groups,
                 layout.dp);
        }
        result.dp = attention_groups;
        result.dp_attention = true;
    }
    return result;
}

std::optional<Launch> LayoutOptions::launch() const {
    return joins_launcher ? find_launch() : std::nullopt;
}

std::unique_ptr<Backend> make_backend(const ModelOptions& options, int threads) {
    if (is_gpu(chosen_device(options))) {
        return open_gpu(options);
    }
    if (options.device == Device::reference && options.activations != ActivationFormat::bf16) {
        return make_reference_backend(options.activations);
    }
    if (options.activations != ActivationFormat::wide) {
        fail("--activation-dtype needs --device reference, for fp8 and fp4, or a GPU");
    }
    return make_cpu_backend(find_kernels(options.kernels), threads);
}

}  // namespace halfbyte
