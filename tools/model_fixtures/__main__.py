"""Writes tiny random checkpoints with transformers' float32 results, and the config cases.

Run from the repository root: python -m tools.model_fixtures [NAME ...]
"""

import argparse
from pathlib import Path

import torch
import transformers

from .cases import chat_case, wide_case
from .configs import write_config_cases
from .files import Weights, write_json, write_tokenizer, write_weights
from .recipes import RECIPES, Recipe
from .reference import Reference, empty_model, layer_kinds
from .sensitivity import check_sensitivity
from .storage import PLAIN, quantization_config, store
from .weights import draw_weights

CONFIG_CASES = "configs"


def store_all(recipe: Recipe, drawn: Weights) -> tuple[Weights, Weights, list[str]]:
    """The tensors to write, the values that they stand for, and the unquantized linear modules."""
    stored: Weights = {}
    values: Weights = {}
    excluded = []
    choose_format = recipe.storage()
    for name, weight in drawn.items():
        form = choose_format(name, weight)
        tensors, values[name] = store(name, weight, form)
        stored |= tensors
        if form in PLAIN and weight.ndim == 2 and "embed_tokens" not in name:
            excluded.append(name.removesuffix(".weight"))
    return stored, values, excluded


def write_fixture(recipe: Recipe, folder: Path) -> bool:
    """Returns whether the fixture passed its check of sensitivity."""
    folder.mkdir(parents=True, exist_ok=True)
    text_ids, token_ids = write_tokenizer(folder, recipe.config["vocab_size"])
    config = recipe.config | token_ids
    model = empty_model(config)

    torch.manual_seed(recipe.seed)
    drawn = draw_weights(model.config, layer_kinds(model), text_ids, recipe.mtp_copies)
    stored, values, excluded = store_all(recipe, drawn)
    write_weights(folder, stored, recipe.shards)
    quantization = {}
    if recipe.quantization:
        excluded += recipe.dead_excludes
        quantization["quantization_config"] = quantization_config(recipe.quantization, excluded)
    write_json(folder / "config.json", config | quantization)

    # The results come from the dequantized weights, so they judge the reader and not the format.
    reference = Reference(config, values)
    wide = {f"wide-{n}": wide_case(reference, n, text_ids) for n in recipe.prompt_lengths}
    cases = wide | dict(chat=chat_case(reference, folder, text_ids))
    expected = dict(seed=recipe.seed, transformers=transformers.__version__, cases=cases)
    write_json(folder / "expected.json", expected, indent=None)
    return check_sensitivity(config, values, list(wide.values()), recipe.features)


def main() -> None:
    everything = [*RECIPES, CONFIG_CASES]
    parser = argparse.ArgumentParser(prog="python -m tools.model_fixtures", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(everything)}")
    parser.add_argument("--out", type=Path, default=Path("tests/fixtures"))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(everything):
        parser.error(f"unknown fixtures: {', '.join(sorted(unknown))}")

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)

    weak = []
    for name in arguments.names or everything:
        print(name, flush=True)
        if name == CONFIG_CASES:
            arguments.out.mkdir(parents=True, exist_ok=True)
            write_config_cases(arguments.out / "model_configs.json")
        elif not write_fixture(RECIPES[name], arguments.out / "models" / name):
            weak.append(name)
    if weak:
        raise SystemExit(f"rounding and a missing feature look too alike in: {', '.join(weak)}")


if __name__ == "__main__":
    main()
