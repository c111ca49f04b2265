"""Writes GGUF files of random weights, for the peer."""

import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

VOCABULARY = 8192

# For each format, GGUF's number and the bytes of 32 weights.
FORMATS = {"f32": (0, 128), "bf16": (30, 64), "mxfp4": (39, 17)}
E2M1_RMS = 2.926
ALIGNMENT = 32

Setting = bool | int | float | str | list[str] | list[float] | list[int]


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


class Model(Protocol):
    """One shape, as both sides are given it."""

    def synth_flags(self) -> list[str]: ...
    def peer_flags(self) -> str: ...
    def tensors(self) -> Iterator[Tensor]: ...
    def settings(self) -> dict[str, Setting]: ...


def ends(hidden: int, head_form: str) -> Iterator[Tensor]:
    yield Tensor("token_embd.weight", [hidden, VOCABULARY], "bf16", math.sqrt(hidden))
    yield Tensor("output_norm.weight", [hidden], constant=1)
    yield Tensor("output.weight", [hidden, VOCABULARY], head_form)


def mlp(prefix: str, suffix: str, shape: list[int], form: str = "mxfp4") -> Iterator[Tensor]:
    """`shape` is the hidden size, the width, and any count of experts."""
    hidden, width, *experts = shape
    yield Tensor(f"{prefix}ffn_gate{suffix}.weight", shape, form)
    yield Tensor(f"{prefix}ffn_up{suffix}.weight", shape, form)
    yield Tensor(f"{prefix}ffn_down{suffix}.weight", [width, hidden, *experts], form, 0.5)


def describe(name: str, architecture: dict[str, Setting]) -> dict[str, Setting]:
    common: dict[str, Setting] = {"context_length": 1 << 20, "vocab_size": VOCABULARY}
    # No token is a lone byte, since the peer's server refuses to send broken UTF-8.
    tokens = ["<unk>", "<s>", "</s>", "<0x0A>", *(f"t{i}" for i in range(VOCABULARY - 4))]
    return {
        "general.architecture": name,
        **{f"{name}.{key}": value for key, value in (common | architecture).items()},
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


def write_gguf(model: Model, path: Path) -> None:
    tensors, settings = list(model.tensors()), model.settings()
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
