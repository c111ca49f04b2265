"""The formats that tensors are stored in."""

import enum
import re
from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

from .files import Json, Weights, with_text_keys


class Format(enum.Enum):
    MXFP4 = enum.auto()
    FP8_BLOCK = enum.auto()
    F16 = enum.auto()
    FP8_ROW = enum.auto()
    F32 = enum.auto()
    BF16 = enum.auto()
    FP8_TENSOR = enum.auto()
    FP8_BLOCK_E8M0 = enum.auto()
    DEEPSEEK_FP8 = enum.auto()
    DEEPSEEK_FP4 = enum.auto()
    MXFP4_STACK = enum.auto()
    INT4 = enum.auto()


class Quantization(enum.Enum):
    FP8 = enum.auto()
    QUARK = enum.auto()
    DEEPSEEK_FP8 = enum.auto()
    MXFP4 = enum.auto()
    INT4 = enum.auto()


# Chooses a tensor's format from its name and value.
Storage = Callable[[str, Tensor], Format]

PLAIN = {Format.F16: torch.float16, Format.F32: torch.float32, Format.BF16: torch.bfloat16}
_MAKERS_OWN = (Format.DEEPSEEK_FP8, Format.DEEPSEEK_FP4, Format.MXFP4_STACK, Format.INT4)
_ROTATION = [form for form in Format if form not in _MAKERS_OWN]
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
        fits = form in PLAIN or weight.ndim == (3 if form is Format.MXFP4_STACK else 2)
        return form if fits else Format.BF16

    return choose


def in_rotation(rules: dict[str, Format]) -> Storage:
    """Where no pattern matches, each kind of tensor goes through the formats in turn."""
    seen: Counter[str] = Counter()

    def choose(name: str, weight: Tensor) -> Format:
        if form := _first_match(rules, name):
            return form
        kind = re.sub(r"\d+", "", name)
        seen[kind] += 1
        forms = _ROTATION if weight.ndim == 2 else list(PLAIN)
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


def _store_deepseek(name: str, weight: Tensor, form: Format) -> tuple[Weights, Tensor]:
    if form is Format.DEEPSEEK_FP4:
        stored, values = _store_mxfp4(name, weight)
        codes, scales = stored[name].view(torch.int8), stored[f"{name}_scale"]
    else:
        stored, values = _store_fp8(name, weight, Format.FP8_BLOCK_E8M0)
        codes, scales = stored[name], stored[f"{name}_scale_inv"]
    scale_name = name.removesuffix("weight") + "scale"
    return {name: codes, scale_name: scales.view(torch.float8_e8m0fnu)}, values


def _store_mxfp4_stack(name: str, weight: Tensor) -> tuple[Weights, Tensor]:
    """gpt-oss's experts, which transformers holds transposed."""
    experts, _, rows = weight.shape
    flat, values = _store_mxfp4(name, weight.mT.flatten(0, 1))
    stored = {
        f"{name}_blocks": flat[name].reshape(experts, rows, -1, 16),
        f"{name}_scales": flat[f"{name}_scale"].reshape(experts, rows, -1),
    }
    return stored, values.unflatten(0, (experts, rows)).mT.contiguous()


def _store_int4(name: str, weight: Tensor) -> tuple[Weights, Tensor]:
    """The pack-quantized format of compressed-tensors."""
    groups = weight.unflatten(1, (-1, 32))
    scales = (groups.abs().amax(-1, keepdim=True) / 7.5).bfloat16()
    levels = (groups / scales).round().clamp(-8, 7)
    codes = (levels + 8).flatten(1).to(torch.uint8)
    stored = {
        f"{name}_packed": (codes[:, 0::2] | codes[:, 1::2] << 4).view(torch.int32),
        f"{name}_scale": scales[..., 0],
        f"{name}_shape": torch.tensor(weight.shape, dtype=torch.int32),
    }
    return stored, (levels * scales).flatten(1)


def store(name: str, weight: Tensor, form: Format) -> tuple[Weights, Tensor]:
    """The tensors that hold `weight`, and the float32 values that they stand for."""
    if not weight.is_floating_point():
        return {name: weight}, weight
    if form in PLAIN:
        rounded = weight.to(PLAIN[form])
        return {name: rounded}, rounded.float()
    source = weight.bfloat16().float()  # quantizers start from a BF16 checkpoint
    match form:
        case Format.MXFP4:
            return _store_mxfp4(name, source)
        case Format.MXFP4_STACK:
            return _store_mxfp4_stack(name, source)
        case Format.DEEPSEEK_FP8 | Format.DEEPSEEK_FP4:
            return _store_deepseek(name, source, form)
        case Format.INT4:
            return _store_int4(name, source)
        case _:
            return _store_fp8(name, source, form)


def _quark_config(excluded: list[str]) -> Json:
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


def _int4_config() -> Json:
    weights = dict(
        type="int", num_bits=4, strategy="group", group_size=32, symmetric=True, dynamic=False
    )
    group = dict(
        targets=["Linear"], weights=weights, input_activations=None, output_activations=None
    )
    dense = r"mlp\.(gate|up|gate_up|down)_proj"
    return dict(
        quant_method="compressed-tensors",
        format="pack-quantized",
        quantization_status="compressed",
        config_groups=dict(group_0=group),
        ignore=["lm_head", *(f"re:.*{part}.*" for part in ("self_attn", "shared_experts", dense))],
        kv_cache_scheme=None,
    )


def with_quantization(config: Json, quantization: Quantization, excluded: list[str]) -> Json:
    """The config, with a quantization_config where the format's publisher puts it."""
    fp8 = dict(
        quant_method="fp8",
        fmt="e4m3",
        activation_scheme="dynamic",
        weight_block_size=[_FP8_BLOCK, _FP8_BLOCK],
    )
    match quantization:
        case Quantization.INT4:
            return with_text_keys(config, dict(quantization_config=_int4_config()))
        case Quantization.QUARK:
            keys = _quark_config(excluded)
        case Quantization.FP8:
            # Z.ai's list leaves this part out of every name.
            names = [name.replace("language_model.", "") for name in excluded]
            keys = fp8 | dict(modules_to_not_convert=names)
        case Quantization.DEEPSEEK_FP8:
            keys = fp8 | dict(scale_fmt="ue8m0")
        case Quantization.MXFP4:
            kept = ["model.layers.*.self_attn", "model.layers.*.mlp.router", "model.embed_tokens"]
            keys = dict(quant_method="mxfp4", modules_to_not_convert=[*kept, "lm_head"])
    return config | dict(quantization_config=keys)


def transformers_reads(quantization: Quantization | None, stored: Weights) -> bool:
    """Whether it can dequantize these tensors with no further package."""
    if quantization in (Quantization.QUARK, Quantization.INT4):
        return False
    # It takes the size of an FP8 block from the shapes, so it misreads a ragged last block.
    sizes = (size for w in stored.values() if w.dtype == torch.float8_e4m3fn for size in w.shape)
    return all(size < _FP8_BLOCK or size % _FP8_BLOCK == 0 for size in sizes)
