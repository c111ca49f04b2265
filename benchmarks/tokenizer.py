"""The tokenizer against Hugging Face's `tokenizers`, on one thread each.

tools/venv.sh tests/conformance/requirements.txt python -m benchmarks.tokenizer

halfbyte is asked through /tokenize, so its time includes HTTP and JSON at both ends. `tokenizers`
is called directly, in its fastest way: no offsets, and with its cache of words warm.
"""

import argparse
import functools
import gettext
import os
import statistics
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import cast

from transformers import AutoTokenizer

from .servers import HUB_MODEL, halfbyte, in_turn, ratio_cell

CODE_MODULES = ("argparse", "dataclasses", "difflib", "inspect", "tarfile")

Encode = Callable[[str], list[int]]


def translated_messages(language: str) -> str:
    try:
        messages = gettext.translation("coreutils", "/usr/share/locale", [language])
    except FileNotFoundError:
        raise SystemExit(f"the CJK text needs coreutils' messages in {language}") from None
    return "\n".join(vars(messages)["_catalog"].values())


def sample_texts() -> dict[str, str]:
    """Python's language reference, some of its library, and coreutils' translations."""
    library = Path(sysconfig.get_path("stdlib"))
    return {
        "Prose": "\n\n".join(dict.fromkeys("\n\n".join(topics.values()).split("\n\n"))),
        "Code": "".join((library / f"{name}.py").read_text() for name in CODE_MODULES),
        "CJK": "".join(map(translated_messages, ("zh_CN", "ja", "ko"))),
    }


def megabytes_a_second(encode: Encode, prompts: list[str]) -> float:
    start = time.perf_counter()
    for prompt in prompts:
        encode(prompt)
    seconds = time.perf_counter() - start
    return len("".join(prompts).encode()) / 1e6 / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--characters", type=int, default=16_000, help="in each prompt")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    size = arguments.characters

    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    # Not the bare tokenizer.json: transformers drops this one's Digits step, and so does halfbyte.
    peer = AutoTokenizer.from_pretrained(HUB_MODEL).backend_tokenizer
    # The server inherits this, so that neither side can use a second core.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    with halfbyte(HUB_MODEL, "--threads", 1) as server:

        def ours(prompt: str) -> list[int]:
            body = dict(prompt=prompt, add_special_tokens=False)
            return cast(list[int], server.ask("/tokenize", body)["tokens"])

        def theirs(prompt: str) -> list[int]:
            encodings = peer.encode_batch_fast([prompt], add_special_tokens=False)
            return cast(list[int], encodings[0].ids)

        print("| Text | kB | halfbyte, MB/s | tokenizers, MB/s | Ratio |\n|---|---|---|---|---|")
        for name, text in sample_texts().items():
            prompts = [text[first : first + size] for first in range(0, len(text), size)]
            if list(map(ours, prompts)) != list(map(theirs, prompts)):
                raise SystemExit(f"{name}: the ids differ")

            sides = [functools.partial(megabytes_a_second, way, prompts) for way in (ours, theirs)]
            rates = in_turn(sides, arguments.rounds)
            medians = " | ".join(f"{statistics.median(samples):.1f}" for samples in rates)
            print(f"| {name} | {len(text.encode()) // 1000} | {medians} | {ratio_cell(*rates)} |")


if __name__ == "__main__":
    main()
