"""A random GGUF file with the shapes and formats of a `halfbyte synth` checkpoint, for the peer."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

HIDDEN, HEADS, Q_RANK, KV_RANK, PLAIN, ROPE, VALUE = 6144, 64, 2048, 512, 192, 64, 256
DENSE_WIDTH, EXPERT_WIDTH, INDEX_HEADS, INDEX_WIDTH, VOCABULARY = 12288, 2048, 32, 128, 8192

# For each format, GGUF's number and the bytes of 32 weights.
FORMATS = {"f32": (0, 128), "bf16": (30, 64), "mxfp4": (39, 17)}
E2M1_RMS = 2.926
ALIGNMENT = 32

Setting = bool | int | float | str | list[str] | list[float] | list[int]


@dataclass(frozen=True)
class Slice:
    dense_layers: int = 1
    moe_layers: int = 2
    experts: int = 32
    attention: str = "mxfp4"

    def synth_flags(self) -> list[str]:
        return [
            f"--dense-layers={self.dense_layers}",
            f"--moe-layers={self.moe_layers}",
            f"--experts={self.experts}",
            f"--attention-dtype={self.attention}",
        ]


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: list[int]  # inputs first
    form: str = "f32"
    gain: float = 1  # small on the way into the residual, so that tokens keep their own experts
    constant: float | None = None

    def size(self) -> int:
        return math.prod(self.shape) // 32 * FORMATS[self.form][1]

    def pieces(self, random: np.random.Generator) -> Iterator[bytes]:
        count = math.prod(self.shape[:2])
        deviation = self.gain / math.sqrt(self.shape[0])
        for _ in range(math.prod(self.shape[2:])):
            if self.constant is not None:
                yield np.full(count, self.constant, np.float32).tobytes()
            elif self.form == "mxfp4":
                words = random.bit_generator.random_raw(count // 32 * 17 // 8)
                blocks = words.view(np.uint8).reshape(-1, 17)
                blocks[:, 0] = 127 + round(math.log2(deviation / E2M1_RMS)) - (blocks[:, 0] & 1)
                yield blocks.tobytes()
            else:
                values = random.standard_normal(count, np.float32) * deviation
                yield (values.view(np.uint16)[1::2] if self.form == "bf16" else values).tobytes()


def _mlp(layer: str, suffix: str, width: int, *experts: int) -> Iterator[Tensor]:
    yield Tensor(f"{layer}ffn_gate{suffix}.weight", [HIDDEN, width, *experts], "mxfp4")
    yield Tensor(f"{layer}ffn_up{suffix}.weight", [HIDDEN, width, *experts], "mxfp4")
    yield Tensor(f"{layer}ffn_down{suffix}.weight", [width, HIDDEN, *experts], "mxfp4", 0.5)


def _attention(layer: str, form: str) -> Iterator[Tensor]:
    matrices = {
        "attn_q_a": [HIDDEN, Q_RANK],
        "attn_q_b": [Q_RANK, HEADS * (PLAIN + ROPE)],
        "attn_kv_a_mqa": [HIDDEN, KV_RANK + ROPE],
        "attn_k_b": [PLAIN, KV_RANK, HEADS],
        "attn_v_b": [KV_RANK, VALUE, HEADS],
        "attn_output": [HEADS * VALUE, HIDDEN],
        "indexer.attn_k": [HIDDEN, INDEX_WIDTH],
        "indexer.attn_q_b": [Q_RANK, INDEX_HEADS * INDEX_WIDTH],
    }
    for name, shape in matrices.items():
        yield Tensor(f"{layer}{name}.weight", shape, form, 0.3 if name == "attn_output" else 1)
    yield Tensor(f"{layer}indexer.proj.weight", [HIDDEN, INDEX_HEADS])
    yield Tensor(f"{layer}indexer.k_norm.bias", [INDEX_WIDTH], constant=0)


def _tensors(model: Slice) -> Iterator[Tensor]:
    yield Tensor("token_embd.weight", [HIDDEN, VOCABULARY], "bf16", math.sqrt(HIDDEN))
    yield Tensor("output_norm.weight", [HIDDEN], constant=1)
    yield Tensor("output.weight", [HIDDEN, VOCABULARY], "mxfp4")

    norms = {"attn_norm": HIDDEN, "attn_q_a_norm": Q_RANK, "attn_kv_a_norm": KV_RANK}
    norms |= {"ffn_norm": HIDDEN, "indexer.k_norm": INDEX_WIDTH}
    for index in range(model.dense_layers + model.moe_layers):
        layer = f"blk.{index}."
        for name, width in norms.items():
            yield Tensor(f"{layer}{name}.weight", [width], constant=1)
        yield from _attention(layer, model.attention)
        if index < model.dense_layers:
            yield from _mlp(layer, "", DENSE_WIDTH)
        else:
            yield Tensor(f"{layer}ffn_gate_inp.weight", [HIDDEN, model.experts])
            yield Tensor(f"{layer}exp_probs_b.bias", [model.experts], constant=0)
            yield from _mlp(layer, "_exps", EXPERT_WIDTH, model.experts)
            yield from _mlp(layer, "_shexp", EXPERT_WIDTH)


def _settings(model: Slice) -> dict[str, Setting]:
    architecture: dict[str, Setting] = {
        "block_count": model.dense_layers + model.moe_layers,
        "leading_dense_block_count": model.dense_layers,
        "context_length": 1 << 20,
        "vocab_size": VOCABULARY,
        "embedding_length": HIDDEN,
        "feed_forward_length": DENSE_WIDTH,
        "attention.head_count": HEADS,
        "attention.head_count_kv": 1,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "attention.q_lora_rank": Q_RANK,
        "attention.kv_lora_rank": KV_RANK,
        "attention.key_length": KV_RANK + ROPE,
        "attention.value_length": KV_RANK,
        "attention.key_length_mla": PLAIN + ROPE,
        "attention.value_length_mla": VALUE,
        "attention.indexer.head_count": INDEX_HEADS,
        "attention.indexer.key_length": INDEX_WIDTH,
        "attention.indexer.top_k": 2048,
        "rope.dimension_count": ROPE,
        "rope.freq_base": 8e6,
        "expert_count": model.experts,
        "expert_used_count": 8,
        "expert_shared_count": 1,
        "expert_group_count": 1,
        "expert_group_used_count": 1,
        "expert_feed_forward_length": EXPERT_WIDTH,
        "expert_gating_func": 2,
        "expert_weights_scale": 2.5,
        "expert_weights_norm": True,
    }
    # No token is a lone byte, since the peer's server refuses to send broken UTF-8.
    tokens = ["<unk>", "<s>", "</s>", "<0x0A>", *(f"t{i}" for i in range(VOCABULARY - 4))]
    return {
        "general.architecture": "glm-dsa",
        **{f"glm-dsa.{key}": value for key, value in architecture.items()},
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.scores": [0.0] * VOCABULARY,
        "tokenizer.ggml.token_type": [2, 3, 3, 6] + [1] * (VOCABULARY - 4),
    }


def _text(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def _encode(value: Setting, in_list: bool = False) -> tuple[int, bytes]:
    """GGUF's number for the type, and the bytes."""
    if isinstance(value, bool):
        return 7, struct.pack("<?", value)
    if isinstance(value, int):
        return 5 if in_list else 4, struct.pack("<I", value)
    if isinstance(value, float):
        return 6, struct.pack("<f", value)
    if isinstance(value, str):
        return 8, _text(value)
    items = [_encode(item, in_list=True) for item in value]
    return 9, struct.pack("<IQ", items[0][0], len(items)) + b"".join(body for _, body in items)


def write_gguf(model: Slice, path: Path) -> None:
    tensors, settings = list(_tensors(model)), _settings(model)
    random = np.random.default_rng(0)
    partial = path.with_suffix(".partial")

    with partial.open("wb") as file:
        file.write(b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(settings)))
        for key, value in settings.items():
            kind, body = _encode(value)
            file.write(_text(key) + struct.pack("<I", kind) + body)

        offset = 0
        for tensor in tensors:
            rank, number = len(tensor.shape), FORMATS[tensor.form][0]
            file.write(_text(tensor.name))
            file.write(struct.pack(f"<I{rank}QIQ", rank, *tensor.shape, number, offset))
            offset += tensor.size() + -tensor.size() % ALIGNMENT

        for tensor in tensors:
            file.write(bytes(-file.tell() % ALIGNMENT))
            file.writelines(tensor.pieces(random))
    partial.rename(path)
