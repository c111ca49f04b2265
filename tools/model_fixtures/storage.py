"""The formats that tensors are stored in."""

import enum
import re
from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

from .files import Json, Weights


class Format(enum.Enum):
    MXFP4 = enum.auto()
    FP8_BLOCK = enum.auto()
    F16 = enum.auto()
    FP8_ROW = enum.auto()
    F32 = enum.auto()
    BF16 = enum.auto()
    FP8_TENSOR = enum.auto()
    FP8_BLOCK_E8M0 = enum.auto()


class Quantization(enum.Enum):
    FP8 = enum.auto()
    QUARK = enum.auto()


# Chooses a tensor's format from its name and value.
Storage = Callable[[str, Tensor], Format]

PLAIN = {Format.F16: torch.float16, Format.F32: torch.float32, Format.BF16: torch.bfloat16}
_E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
_E4M3_MAX = 448
_FP8_BLOCK = 128


def _first_match(rules: dict[str, Format], name: str) -> Format | None:
    # Real router biases are float32: BF16 would change the routing.
    if name.endswith("e_score_correction_bias"):
        return Format.F32
    return next((form for pattern, form in rules.items() if re.search(pattern, name)), None)


def by_name(rules: dict[str, Format]) -> Storage:
    """The format of the first pattern that matches, or BF16. Vectors are never quantized."""

    def choose(name: str, weight: Tensor) -> Format:
        form = _first_match(rules, name) or Format.BF16
        return form if weight.ndim == 2 or form in PLAIN else Format.BF16

    return choose


def in_rotation(rules: dict[str, Format]) -> Storage:
    """Where no pattern matches, each kind of tensor goes through the formats in turn."""
    seen: Counter[str] = Counter()

    def choose(name: str, weight: Tensor) -> Format:
        if form := _first_match(rules, name):
            return form
        kind = re.sub(r"\d+", "", name)
        seen[kind] += 1
        forms = list(Format if weight.ndim == 2 else PLAIN)
        return forms[(list(seen).index(kind) + seen[kind]) % len(forms)]

    return choose


def _store_mxfp4(name: str, weight: Tensor) -> tuple[Weights, Tensor]:
    """Quark's rounding: the "even" scale rule, and ties to the even code."""
    blocks = weight.unflatten(1, (-1, 32))
    largest_bits = blocks.abs().amax(-1, keepdim=True).view(torch.int32)
    exponent = (((largest_bits + 0x200000) >> 23) - 2).clamp(min=0)
    scale = torch.exp2(exponent - 127.0)
    even_first = torch.tensor([0, 2, 4, 6, 1, 3, 5, 7])  # argmin takes the first of a tie
    distances = ((blocks.abs() / scale)[..., None] - _E2M1[even_first]).abs()
    index = even_first[distances.argmin(-1)]
    codes = (index + 8 * (blocks < 0)).flatten(1).to(torch.uint8)
    stored = {
        name: codes[:, 0::2] | codes[:, 1::2] << 4,
        f"{name}_scale": exponent[..., 0].to(torch.uint8),
    }
    return stored, (_E2M1[index] * blocks.sign() * scale).flatten(1)


def _store_fp8(name: str, weight: Tensor, form: Format) -> tuple[Weights, Tensor]:
    rows, columns = weight.shape
    by_block = form in (Format.FP8_BLOCK, Format.FP8_BLOCK_E8M0)
    block_rows = _FP8_BLOCK if by_block else 1 if form is Format.FP8_ROW else rows
    block_columns = _FP8_BLOCK if by_block else columns
    scales = torch.tensor(
        [
            [tile.abs().max().item() / _E4M3_MAX for tile in band.split(block_columns, 1)]
            for band in weight.split(block_rows)
        ]
    )
    if form is Format.FP8_BLOCK_E8M0:
        scales = scales.log2().ceil().exp2().to(torch.float8_e8m0fnu)
    spread = scales.float().repeat_interleave(block_rows, 0).repeat_interleave(block_columns, 1)
    spread = spread[:rows, :columns]
    codes = (weight / spread).to(torch.float8_e4m3fn)
    scale_name = f"{name}_scale_inv" if by_block else f"{name}_scale"
    stored = {name: codes, scale_name: scales[0, 0] if form is Format.FP8_TENSOR else scales}
    return stored, codes.float() * spread


def store(name: str, weight: Tensor, form: Format) -> tuple[Weights, Tensor]:
    """The tensors that hold `weight`, and the float32 values that they stand for."""
    if form in PLAIN:
        rounded = weight.to(PLAIN[form])
        return {name: rounded}, rounded.float()
    source = weight.bfloat16().float()  # quantizers start from a BF16 checkpoint
    return _store_mxfp4(name, source) if form is Format.MXFP4 else _store_fp8(name, source, form)


def quantization_config(quantization: Quantization, excluded: list[str]) -> Json:
    if quantization is Quantization.FP8:
        return dict(
            quant_method="fp8",
            fmt="e4m3",
            activation_scheme="dynamic",
            weight_block_size=[_FP8_BLOCK, _FP8_BLOCK],
            modules_to_not_convert=excluded,
        )
    spec = dict(
        dtype="fp4",
        qscheme="per_group",
        group_size=32,
        ch_axis=-1,
        scale_format="e8m0",
        scale_calculation_mode="even",
        round_method="half_even",
        scale_type="float",
        observer_cls="PerBlockMXObserver",
    )
    return dict(
        quant_method="quark",
        quant_mode="eager_mode",
        exclude=excluded,
        algo_config=None,
        global_quant_config=dict(
            weight=spec | dict(is_dynamic=False),
            input_tensors=spec | dict(is_dynamic=True),
            output_tensors=None,
            bias=None,
        ),
        layer_quant_config={},
        layer_type_quant_config={},
        kv_cache_quant_config={},
        export=dict(weight_format="real_quantized", pack_method="reorder", kv_cache_group=[]),
    )
