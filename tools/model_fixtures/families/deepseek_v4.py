"""DeepSeek-V4: windows, compressed attention, routing by token id and hyper-connections."""

import torch

from ..files import Json, Weights
from ..loading import LayerKind
from ..recipe import Recipe, base_config
from ..sensitivity import Changes, Override, Rewrite
from ..storage import Format, Quantization, by_name
from ..weights import Drawer

_WINDOW = "sliding_attention"
_SPARSE = "compressed_sparse_attention"
_HEAVY = "heavily_compressed_attention"


class _Drawer(Drawer):
    def compressor(self, name: str, width: int, kind: str) -> None:
        rows = 2 * width if kind == _SPARSE else width  # for its own group and the next
        self.linear(f"{name}.wkv", rows, self.hidden)
        self.linear(f"{name}.wgate", rows, self.hidden)
        self.weights[f"{name}.ape"] = torch.randn(self.config.compress_rates[kind], rows)
        self.norm(f"{name}.norm", width)

    def indexer(self, name: str) -> None:
        heads, width = self.config.index_n_heads, self.config.index_head_dim
        self.linear(f"{name}.wq_b", heads * width, self.config.q_lora_rank)
        self.linear(f"{name}.weights_proj", heads, self.hidden)
        self.compressor(f"{name}.compressor", width, _SPARSE)

    def attention(self, layer: str, kind: LayerKind) -> None:
        config, name = self.config, f"{layer}.attn"
        heads, width, groups = config.num_attention_heads, config.head_dim, config.o_groups
        self.linear(f"{name}.wq_a", config.q_lora_rank, self.hidden)
        self.norm(f"{name}.q_norm", config.q_lora_rank)
        self.linear(f"{name}.wq_b", heads * width, config.q_lora_rank, 2.0)  # so its norm shows
        self.linear(f"{name}.wkv", width, self.hidden)
        self.norm(f"{name}.kv_norm", width)
        self.weights[f"{name}.attn_sink"] = torch.linspace(0.5, 3, heads)[torch.randperm(heads)]
        self.linear(f"{name}.wo_a", groups * config.o_lora_rank, heads * width // groups)
        self.linear(f"{name}.wo_b", self.hidden, groups * config.o_lora_rank, 1.2)
        if kind.attention in (_SPARSE, _HEAVY):
            self.compressor(f"{name}.compressor", width, kind.attention)
        if kind.has_indexer:
            self.indexer(f"{name}.indexer")

    def layer(self, name: str, kind: LayerKind) -> None:
        config, count = self.config, self.config.n_routed_experts
        self.hyper_connections(name)
        self.norm(f"{name}.attn_norm", self.hidden)
        self.norm(f"{name}.ffn_norm", self.hidden)
        self.attention(name, kind)
        self.linear(f"{name}.ffn.gate", count, self.hidden)
        if kind.mlp == "hash_moe":
            shuffled = torch.rand(config.vocab_size, count).argsort()
            table = shuffled[:, : config.num_experts_per_tok].contiguous()
            self.weights[f"{name}.ffn.gate.tid2eid"] = table
        else:
            self.bias(f"{name}.ffn.gate", count, 0.15)
        for expert in range(count):
            self.mlp(f"{name}.ffn.experts.{expert}", config.moe_intermediate_size, 0.8)
        self.mlp(f"{name}.ffn.shared_experts", config.moe_intermediate_size)

    def mtp_layer(self, name: str) -> None:
        name = "mtp.0"
        self.layer(name, LayerKind(has_indexer=False, has_experts=True))
        self.hyper_connection(f"{name}.hc_head", self.config.hc_mult, scales=1)
        for projection in ("e_proj", "h_proj"):
            self.linear(f"{name}.{projection}", self.hidden, self.hidden, 0.7)
        for norm in ("enorm", "hnorm", "norm"):
            self.norm(f"{name}.{norm}", self.hidden)

    def draw(self, layers: list[LayerKind], text_ids: int) -> Weights:
        super().draw(layers, text_ids)
        self.hyper_connection("hc_head", self.config.hc_mult, scales=1)
        self.rename(r"^model\.", "")
        names = dict(
            embed_tokens="embed", lm_head="head", gate_proj="w1", down_proj="w2", up_proj="w3"
        )
        for usual, own in names.items():
            self.rename(usual, own)
        return self.weights


def _config(**keys: object) -> Json:
    return base_config(
        "deepseek_v4",
        "DeepseekV4",
        num_hidden_layers=3,
        num_nextn_predict_layers=1,
        attention_bias=False,
        num_key_value_heads=1,
        head_dim=64,
        q_lora_rank=32,
        o_lora_rank=32,
        index_n_heads=8,
        index_head_dim=64,
        hc_mult=4,
        hc_sinkhorn_iters=20,
        n_routed_experts=4,
        n_shared_experts=1,
        num_experts_per_tok=2,
        norm_topk_prob=True,
        routed_scaling_factor=1.5,
        scoring_func="sqrtsoftplus",
        topk_method="noaux_tc",
        swiglu_limit=1.0,
        rope_theta=10_000,
        compress_rope_theta=160_000,
        **keys,
    )


_YARN = dict(
    type="yarn", factor=16, original_max_position_embeddings=256, beta_fast=32, beta_slow=1
)
_ROPE = dict(
    main=dict(rope_type="default", rope_theta=10_000, partial_rotary_factor=0.5),
    compress=dict(rope_type="default", rope_theta=160_000, partial_rotary_factor=0.5),
)
_FLOAT32 = {r"hc_\w+_(base|scale)|attn_sink|\.ape|gate\.bias": Format.F32}
_PUBLISHED = {
    r"hc_\w+_fn": Format.F32,
    r"\.experts\.": Format.DEEPSEEK_FP4,
    r"attn\.w|indexer\.wq_b|shared_experts|[eh]_proj": Format.DEEPSEEK_FP8,
}
_FEATURES: Changes = {
    "the window": dict(sliding_window=4096),
    "the sinks": Rewrite("attn_sink", lambda sinks: sinks - 100),
    "sparsity": dict(index_topk=4096),
    "the query norm": Override("q_b_norm", "forward", lambda queries: queries),
    "the compressors' gates": Rewrite(r"attn\.compressor\.wgate"),
    "the compressors' position bias": Rewrite(r"attn\.compressor\.ape"),
    "the table of experts": Rewrite("tid2eid", lambda table: table.roll(1, 0)),
    "the streams' mixing": Rewrite(r"hc_(attn|ffn)_fn"),
    "the routed experts' clamp": Override(r"\.experts$", "limit", 1e9),
}
_DETAILS: Changes = {
    "the indexer's position bias": Rewrite(r"indexer\.compressor\.ape"),
    "the heavy compressor's position bias": Rewrite(r"layers\.2\.attn\.compressor\.ape"),
    "the router's scores": dict(scoring_func="sigmoid"),
    "the router's bias": r"gate\.bias",
    "the learned merge of the streams": Rewrite("hc_head_fn"),
    "the Sinkhorn rounds": dict(hc_sinkhorn_iters=2),
    "the shared expert's clamp": Override("shared_experts$", "limit", 1e9),
}

RECIPES = {
    "deepseek-v4": Recipe(
        55,
        _config(
            hidden_size=32,
            num_attention_heads=2,
            o_groups=1,
            moe_intermediate_size=32,
            layer_types=[_SPARSE, _WINDOW, _HEAVY],
            mlp_layer_types=["hash_moe", "moe", "moe"],
            compress_rates={_SPARSE: 4, _HEAVY: 16},
            sliding_window=12,
            index_topk=5,
            partial_rotary_factor=0.5,
            rope_parameters=_ROPE,
            hc_eps=0.1,  # so large that using it in the wrong place shows
        ),
        drawer=_Drawer,
        storage=lambda: by_name(_FLOAT32),
        candidates=64,
        features=_FEATURES
        | {"the second theta": dict(rope_parameters=_ROPE | dict(compress=_ROPE["main"]))},
        details=_DETAILS
        | {
            "the window's last token": dict(sliding_window=11),
            "hc_eps": dict(hc_eps=1e-6),
            "the stream norm's own epsilon": Override(r"\.input_norm", "variance_epsilon", 0.1),
        },
    ),
    "deepseek-v4-wide": Recipe(
        56,
        _config(
            num_attention_heads=4,
            o_groups=4,
            moe_intermediate_size=128,
            expert_dtype="fp4",
            compress_ratios=[0, 4, 128, 0],
            num_hash_layers=2,
            sliding_window=32,
            index_topk=8,
            qk_rope_head_dim=32,
            rope_scaling=_YARN,
            hc_eps=1e-6,
        ),
        prompt_lengths=(8, 33, 270),
        drawer=_Drawer,
        storage=lambda: by_name(_FLOAT32 | _PUBLISHED),
        quantization=Quantization.DEEPSEEK_FP8,
        candidates=64,
        features={
            "YaRN": dict(rope_scaling=None),
            "the second theta": dict(compress_rope_theta=10_000),
            "YaRN's magnitude left at 1": dict(rope_scaling=_YARN | dict(attention_factor=None)),
        },
        details=_FEATURES | _DETAILS,
    ),
}
