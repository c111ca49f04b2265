"""The shapes and formats of `halfbyte synth`'s slices of other families, for the peer."""

from collections.abc import Iterator
from dataclasses import dataclass

from .gguf import Setting, Tensor, describe, ends, mlp


def _matrices(layer: str, form: str, shapes: dict[str, list[int]]) -> Iterator[Tensor]:
    """The last one writes to the residual."""
    for index, (name, shape) in enumerate(shapes.items(), start=1):
        yield Tensor(f"{layer}{name}.weight", shape, form, 0.3 if index == len(shapes) else 1)


def _constants(layer: str, value: float, shapes: dict[str, list[int]]) -> Iterator[Tensor]:
    for name, shape in shapes.items():
        yield Tensor(layer + name, shape, constant=value)


@dataclass(frozen=True)
class Qwen35:
    """Qwen3.5-35B-A3B, with all of its experts."""

    dense: str  # the format of all but the routed experts, which are MXFP4
    layers: int = 8

    HIDDEN, HEADS, KV_HEADS, HEAD = 2048, 16, 2, 256
    KEY_HEADS, VALUE_HEADS, LINEAR_HEAD, TAPS = 16, 32, 128, 4
    EXPERTS, EXPERT_WIDTH = 256, 512

    def synth_flags(self) -> list[str]:
        return _synth_flags("qwen3.5-35b-a3b", self)

    def peer_flags(self) -> str:
        return ""

    def _full_attention(self, layer: str) -> Iterator[Tensor]:
        queries, keys = self.HEADS * self.HEAD, self.KV_HEADS * self.HEAD
        shapes = {
            "attn_q": [self.HIDDEN, 2 * queries],
            "attn_k": [self.HIDDEN, keys],
            "attn_v": [self.HIDDEN, keys],
            "attn_output": [queries, self.HIDDEN],
        }
        yield from _matrices(layer, self.dense, shapes)
        yield from _constants(layer, 1, {f"attn_{x}_norm.weight": [self.HEAD] for x in "qk"})

    def _linear_attention(self, layer: str) -> Iterator[Tensor]:
        values = self.VALUE_HEADS * self.LINEAR_HEAD
        channels = 2 * self.KEY_HEADS * self.LINEAR_HEAD + values
        shapes = {
            "attn_qkv": [self.HIDDEN, channels],
            "attn_gate": [self.HIDDEN, values],
            "ssm_out": [values, self.HIDDEN],
        }
        yield from _matrices(layer, self.dense, shapes)
        for name in ("ssm_alpha", "ssm_beta"):
            yield Tensor(f"{layer}{name}.weight", [self.HIDDEN, self.VALUE_HEADS], "bf16")
        yield Tensor(f"{layer}ssm_conv1d.weight", [self.TAPS, channels])
        yield Tensor(f"{layer}ssm_norm.weight", [self.LINEAR_HEAD], constant=1)
        yield Tensor(f"{layer}ssm_dt.bias", [self.VALUE_HEADS], constant=-2)
        yield Tensor(f"{layer}ssm_a", [self.VALUE_HEADS], constant=-1)

    def tensors(self) -> Iterator[Tensor]:
        yield from ends(self.HIDDEN, self.dense)
        for index in range(self.layers):
            layer = f"blk.{index}."
            yield from _norms(layer, self.HIDDEN)
            yield from (self._full_attention if index % 4 == 3 else self._linear_attention)(layer)
            yield Tensor(f"{layer}ffn_gate_inp.weight", [self.HIDDEN, self.EXPERTS])
            yield Tensor(f"{layer}ffn_gate_inp_shexp.weight", [self.HIDDEN])
            yield from mlp(layer, "_exps", [self.HIDDEN, self.EXPERT_WIDTH, self.EXPERTS])
            yield from mlp(layer, "_shexp", [self.HIDDEN, self.EXPERT_WIDTH], self.dense)

    def settings(self) -> dict[str, Setting]:
        own: dict[str, Setting] = {
            "rope.dimension_count": self.HEAD // 4,
            "rope.dimension_sections": [11, 11, 10, 0],
            "rope.freq_base": 1e7,
            "expert_used_count": 8,
            "expert_shared_feed_forward_length": self.EXPERT_WIDTH,
            "ssm.conv_kernel": self.TAPS,
            "ssm.inner_size": self.VALUE_HEADS * self.LINEAR_HEAD,
            "ssm.state_size": self.LINEAR_HEAD,
            "ssm.time_step_rank": self.VALUE_HEADS,
            "ssm.group_count": self.KEY_HEADS,
        }
        return describe("qwen35moe", _sizes(self) | own)


@dataclass(frozen=True)
class GptOss:
    """gpt-oss-20b, with all of its experts."""

    dense: str  # the format of all but the routed experts, which are MXFP4
    layers: int = 8

    HIDDEN, HEADS, KV_HEADS, HEAD = 2880, 64, 8, 64
    EXPERTS, EXPERT_WIDTH = 32, 2880

    def synth_flags(self) -> list[str]:
        return _synth_flags("gpt-oss-120b", self)

    def peer_flags(self) -> str:
        return ""

    def tensors(self) -> Iterator[Tensor]:
        queries, keys = self.HEADS * self.HEAD, self.KV_HEADS * self.HEAD
        matrices = {
            "attn_q": [self.HIDDEN, queries],
            "attn_k": [self.HIDDEN, keys],
            "attn_v": [self.HIDDEN, keys],
            "attn_output": [queries, self.HIDDEN],
        }
        zeros = {f"{name}.bias": shape[1:] for name, shape in matrices.items()} | {
            "attn_sinks.weight": [self.HEADS],
            "ffn_gate_inp.bias": [self.EXPERTS],
            "ffn_gate_exps.bias": [self.EXPERT_WIDTH, self.EXPERTS],
            "ffn_up_exps.bias": [self.EXPERT_WIDTH, self.EXPERTS],
            "ffn_down_exps.bias": [self.HIDDEN, self.EXPERTS],
        }

        yield from ends(self.HIDDEN, self.dense)
        for index in range(self.layers):
            layer = f"blk.{index}."
            yield from _norms(layer, self.HIDDEN)
            yield from _matrices(layer, self.dense, matrices)
            yield from _constants(layer, 0, zeros)
            yield Tensor(f"{layer}ffn_gate_inp.weight", [self.HIDDEN, self.EXPERTS])
            yield from mlp(layer, "_exps", [self.HIDDEN, self.EXPERT_WIDTH, self.EXPERTS])

    def settings(self) -> dict[str, Setting]:
        own: dict[str, Setting] = {
            "attention.sliding_window": 128,
            "rope.freq_base": 150000.0,
            "expert_used_count": 4,
        }
        return describe("gpt-oss", _sizes(self) | own)


def _synth_flags(preset: str, model: Qwen35 | GptOss) -> list[str]:
    return [f"--like={preset}", f"--layers={model.layers}", f"--experts={model.EXPERTS}"]


def _norms(layer: str, hidden: int) -> Iterator[Tensor]:
    names = ("attn_norm.weight", "post_attention_norm.weight")
    return _constants(layer, 1, {name: [hidden] for name in names})


def _sizes(model: Qwen35 | GptOss) -> dict[str, Setting]:
    return {
        "block_count": model.layers,
        "embedding_length": model.HIDDEN,
        "feed_forward_length": model.EXPERT_WIDTH,
        "attention.head_count": model.HEADS,
        "attention.head_count_kv": model.KV_HEADS,
        "attention.key_length": model.HEAD,
        "attention.value_length": model.HEAD,
        "attention.layer_norm_rms_epsilon": 1e-6,
        "expert_count": model.EXPERTS,
        "expert_feed_forward_length": model.EXPERT_WIDTH,
    }
