"""Builds transformers' models from configs, weights and folders."""

import copy
import re
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_CAUSAL_LM_MAPPING,
    MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    MODEL_MAPPING,
)
from transformers.quantizers import quantizer_finegrained_fp8

from .files import Json, Weights

# A fixture holds only a few tensors of its image tower.
_TOWER = r"visual\.|vision_tower\.|mm_projector\."


class LayerKind(NamedTuple):
    has_indexer: bool
    has_experts: bool
    # As layer_types and mlp_layer_types name them, where the config has those.
    attention: str | None = None
    mlp: str | None = None


def parse_config(config: Json) -> Any:
    return CONFIG_MAPPING[config["model_type"]].from_dict(copy.deepcopy(config))


def decoder_of(model: Any) -> Any:
    return getattr(model.model, "language_model", model.model)


def empty_model(config: Json) -> Any:
    """The modules that transformers builds for this config's text, without their weights."""
    parsed = parse_config(config).get_text_config()
    model_class: Any = MODEL_MAPPING[type(parsed)]
    with torch.device("meta"):
        return model_class(parsed)


def layer_kinds(model: Any) -> list[LayerKind]:
    kinds = []
    for index, layer in enumerate(model.layers):
        parts = {name.rpartition(".")[2] for name, _ in layer.named_modules()}
        lists = (getattr(model.config, key, None) for key in ("layer_types", "mlp_layer_types"))
        names = (types[index] if types else None for types in lists)
        kinds.append(LayerKind("indexer" in parts, "experts" in parts, *names))
    return kinds


def _load(
    classes: Any, config: Json, source: Path | Weights, dtype: torch.dtype, absent: str
) -> Any:
    parsed = parse_config(config)
    model, info = classes[type(parsed)].from_pretrained(
        source if isinstance(source, Path) else None,
        config=parsed,
        state_dict=None if isinstance(source, Path) else dict(source),
        dtype=dtype,
        output_loading_info=True,
        attn_implementation="eager",
        experts_implementation="eager",
    )
    missing = [name for name in info["missing_keys"] if not re.search(absent, name)]
    if missing or info["mismatched_keys"]:
        raise ValueError(f"the weights do not fit the config: {info}")
    return model


def load_model(config: Json, source: Path | Weights, dtype: torch.dtype) -> Any:
    has_tower = "text_config" in config
    classes = MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING if has_tower else MODEL_FOR_CAUSAL_LM_MAPPING
    return _load(classes, config, source, dtype, _TOWER)


def load_decoder(config: Json, weights: Weights, dtype: torch.dtype, absent: str) -> Any:
    """A model with no output head, which may lack the weights that match `absent`."""
    return _load(MODEL_MAPPING, config, weights, dtype, absent)


def check_files(folder: Path, config: Json, wanted: Any) -> None:
    """Fails unless transformers finds the weights of the model `wanted` in the folder's files."""
    if quantization := config.get("quantization_config"):
        config = config | dict(quantization_config=quantization | dict(dequantize=True))
    # The FP8 reader asks for accelerate, but does not use it to dequantize.
    with mock.patch.object(quantizer_finegrained_fp8, "is_accelerate_available", lambda: True):
        found = load_model(config, folder, torch.float32).state_dict()
    for name, weight in wanted.state_dict().items():
        if not re.search(_TOWER, name) and not torch.equal(found[name].to(weight.dtype), weight):
            raise ValueError(f"transformers reads other values from the files for {name}")
    print("  transformers reads the same weights from the files")
