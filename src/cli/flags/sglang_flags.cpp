#include "cli/flags/sglang_flags.h"

#include <algorithm>
#include <cstdlib>

namespace halfbyte {
namespace {

/// Flags between spaces. One that takes a value ends in '='.
struct Hints {
    const char* flags;
    const char* note;
};

constexpr Hints kHints[] = {
    {"attention-backend= prefill-attention-backend= decode-attention-backend= dsa-prefill-backend= "
     "dsa-decode-backend= dsa-topk-backend= nsa-prefill-backend= nsa-decode-backend= "
     "moe-runner-backend= bf16-gemm-backend= fp8-gemm-backend= fp4-gemm-backend= sampling-backend= "
     "speculative-moe-runner-backend= speculative-attention-mode= "
     "speculative-draft-attention-backend= linear-attn-backend= mamba-backend= "
     "disable-shared-experts-fusion "
     "enforce-shared-experts-fusion disable-flashinfer-autotune enable-torch-compile "
     "torch-compile-max-bs= enable-amd-monokernel enable-nvidia-megakernel monokernel-backend=",
     "has no effect: the kernels are halfbyte's own, chosen by the tuning table"},
    {"moe-a2a-backend= speculative-moe-a2a-backend= deepep-mode= deepep-config= moe-dense-tp-size= "
     "enable-flashinfer-allreduce-fusion disable-custom-all-reduce enable-symm-mem "
     "enable-nccl-nvls flashinfer-allreduce-fusion-backend= "
     "enforce-disable-flashinfer-allreduce-fusion "
     "enable-dp-lm-head enable-dp-attention-local-control-broadcast enable-two-batch-overlap "
     "enable-attn-tp-input-scattered enable-p2p-check nccl-port= dist-timeout=",
     "has no effect: ranks exchange data through halfbyte's own collectives"},
    {"cuda-graph-max-bs= cuda-graph-max-bs-decode= cuda-graph-bs= disable-cuda-graph "
     "cuda-graph-bs-decode= cuda-graph-backend-prefill= cuda-graph-backend-decode= "
     "disable-prefill-cuda-graph disable-decode-cuda-graph disable-piecewise-cuda-graph",
     "has no effect: a GPU's graphs are captured by themselves"},
    {"hicache-write-policy= "
     "hicache-io-backend= hicache-mem-layout= hicache-storage-backend= "
     "hicache-storage-prefetch-policy= hicache-storage-backend-extra-config=",
     "has no effect: pages move to host memory as they are evicted, and no further"},
    {"max-mamba-cache-size= mamba-full-memory-ratio= mamba-scheduler-strategy= "
     "mamba-track-interval= swa-full-tokens-ratio=",
     "has no effect: --max-running-requests and --max-resume-points size the states and windows"},
    {"mamba-ssm-dtype=", "has no effect: recurrent states are float32"},
    {"mm-attention-backend=", "has no effect: an image tower is skipped"},
    {"max-prefill-tokens=", "has no effect: --chunked-prefill-size alone bounds a step"},
    {"schedule-policy= schedule-conservativeness= scheduler-recv-interval= "
     "num-continuous-decode-steps= enable-prefill-delayer "
     "prefill-max-requests= load-balance-method= radix-eviction-policy=",
     "has no effect: the scheduler has one policy"},
    {"tokenizer-worker-num=", "has no effect: a pool of threads reads the requests"},
    {"model-loader-extra-config= weight-loader-prefetch-checkpoints weight-loader-disable-mmap",
     "has no effect: there is one loader"},
    {"grammar-backend=", "has no effect: the grammar engine is halfbyte's own"},
    {"trust-remote-code", "has no effect: no code from a checkpoint is ever run"},
    {"enable-custom-logit-processor",
     "has no effect: a request that brings code is refused, and thinking_budget needs none"},
    {"random-seed=", "has no effect: a request's own seed reproduces it"},
    {"log-level-http= decode-log-interval= log-requests log-requests-level=",
     "has no effect: the log has one form, and never holds a prompt"},
    {"enable-metrics enable-cache-report enable-deterministic-inference enable-mixed-chunk "
     "skip-server-warmup sleep-on-idle",
     "is always on"},
};

struct Unsupported {
    const char* flags;
    const char* harmless;  // values that ask for nothing, between commas
    const char* reason;
};

constexpr Unsupported kUnsupportedFlags[] = {
    {"dtype=", "auto,bfloat16", "weights keep the checkpoint's types"},
    {"load-format=", "auto,safetensors,fastsafetensors", "only safetensors are loaded"},
    {"pp-size= pipeline-parallel-size=", "1", "there is no pipeline parallelism"},
    {"attn-cp-size=", "1", "there is no context parallelism"},
    {"gpu-id-step=", "1", "ranks take consecutive GPUs, from --base-gpu-id"},
    {"disaggregation-mode=", "null", "prefill and decode run in one server"},
    {"tokenizer-mode=", "auto", "the tokenizer is the checkpoint's own"},
    {"skip-tokenizer-init", "", "the tokenizer is the checkpoint's own"},
    {"speculative-accept-threshold-single= speculative-accept-threshold-acc=", "1,1.0",
     "a draft is accepted only if it is the model's own token"},
    {"speculative-draft-model-path=", "", "drafts come from the checkpoint's MTP layer or n-grams"},
    {"sampling-defaults=", "model", "defaults come from generation_config.json"},
    {"preferred-sampling-params=", "", "defaults come from generation_config.json"},
    {"json-model-override-args=", "{}", "the model is built as its config.json says"},
    {"quantization-param-path=", "", "the FP8 cache computes its own scales"},
    {"allow-auto-truncate", "", "a prompt is never cut"},
    {"enable-lora lora-paths=", "", "there are no LoRA adapters"},
    {"is-embedding enable-multimodal", "", "models read and write only text"},
};

Flag bare_flag(std::string word) {
    const bool takes_value = word.ends_with('=');
    word.resize(word.size() - (takes_value ? 1 : 0));
    return {.names = "--" + word, .value_name = takes_value ? "VALUE..." : ""};
}

}  // namespace

Flags sglang_flags(SglangOptions& options) {
    Flags flags = {
        text_flag("--tokenizer-path", "FOLDER|ID", options.tokenizer_path, ""),
        choice_flag("--log-level", options.log_level,
                    {{"info", LogLevel::info},
                     {"debug", LogLevel::info},
                     {"warning", LogLevel::warning},
                     {"error", LogLevel::error}},
                    ""),
    };
    for (const Hints& hints : kHints) {
        for (const std::string& word : split_list(hints.flags, ' ')) {
            Flag& flag = flags.emplace_back(bare_flag(word));
            flag.set = [&options, note = flag.names + " " + hints.note](
                           const std::string& /*value*/) { options.notes.push_back(note); };
        }
    }
    for (const Unsupported& entry : kUnsupportedFlags) {
        for (const std::string& word : split_list(entry.flags, ' ')) {
            flags.emplace_back(bare_flag(word)).set = [&entry](const std::string& value) {
                if (value.empty() || std::ranges::count(split_list(entry.harmless), value) == 0) {
                    fail("is not supported: {}", entry.reason);
                }
            };
        }
    }
    return flags;
}

void apply_sglang_options(const SglangOptions& options, const std::string& model_path) {
    if (!options.tokenizer_path.empty() && options.tokenizer_path != model_path) {
        fail("--tokenizer-path is not supported unless it is the --model-path");
    }
    for (const std::string& note : options.notes) {
        log_info("{}", note);
    }
    if (std::getenv("SGLANG_SIMULATE_ACC_LEN") != nullptr) {
        log_warning("SGLANG_SIMULATE_ACC_LEN is ignored: only drafts that are right are accepted");
    }
    set_log_level(options.log_level);
}

}  // namespace halfbyte
