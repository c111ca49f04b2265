"""Writes tiny random checkpoints with transformers' float32 results, and the config cases.

Run from the repository root: python -m tools.model_fixtures [NAME ...]
"""

import argparse
from pathlib import Path

import torch
import transformers

from .cases import chat_case, wide_case
from .configs import write_config_cases
from .families import RECIPES
from .files import Weights, text_part, with_text_keys, write_json, write_tokenizer, write_weights
from .loading import check_files, empty_model, layer_kinds
from .recipe import Recipe
from .reference import Reference
from .sensitivity import check_sensitivity
from .storage import PLAIN, store, transformers_reads, with_quantization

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
    text_ids, token_ids = write_tokenizer(folder, text_part(recipe.config)["vocab_size"])
    config = with_text_keys(recipe.config, token_ids)
    model = empty_model(config)

    torch.manual_seed(recipe.seed)
    drawn = recipe.drawer(model.config).draw(layer_kinds(model), text_ids)
    stored, values, excluded = store_all(recipe, drawn)
    write_weights(folder, stored, recipe.shards)
    published = config
    if recipe.quantization:
        excluded += recipe.dead_excludes
        published = with_quantization(config, recipe.quantization, excluded)
    write_json(folder / "config.json", published)

    # The results come from the dequantized weights, so they judge the reader and not the format.
    reference = Reference(config, values)
    if transformers_reads(recipe.quantization, stored):
        check_files(folder, published, reference.model)
    wide = {
        f"wide-{n}": wide_case(reference, n, text_ids, recipe.candidates)
        for n in recipe.prompt_lengths
    }
    cases = wide | dict(chat=chat_case(reference, folder, text_ids))
    expected = dict(seed=recipe.seed, transformers=transformers.__version__, cases=cases)
    write_json(folder / "expected.json", expected, indent=None)
    return check_sensitivity(config, values, list(wide.values()), recipe.features, recipe.details)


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
