"""Trains the tiny GLM on one core and writes its checkpoint. A stopped run resumes.

Run from the repository root: python -m tools.train_tiny_glm --output FOLDER
"""

import argparse
import ctypes
import os
from pathlib import Path

import torch

from . import shape
from .export import export
from .text import train_tokenizer
from .training import Trainer

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def tune_process() -> None:
    """Keeps generated kernels and freed memory: making them again costs more than the sums."""
    os.environ["ONEDNN_PRIMITIVE_CACHE_CAPACITY"] = os.environ["LRU_CACHE_CAPACITY"] = "8192"
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
    libc.mallopt(_M_MMAP_THRESHOLD, 1 << 25)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True, help="the checkpoint's folder")
    parser.add_argument("--state", type=Path, help="the file to resume from (default: OUTPUT.pt)")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    state_file = arguments.state or Path(f"{arguments.output.resolve()}.pt")
    state_file.parent.mkdir(parents=True, exist_ok=True)

    tune_process()
    tokenizer = train_tokenizer(shape.VOCABULARY, arguments.seed)
    trainer = Trainer(tokenizer, arguments.seed)
    trainer.train(state_file)
    export(trainer.model, tokenizer, arguments.output)


if __name__ == "__main__":
    main()
