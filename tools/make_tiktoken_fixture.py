"""Makes a small vocabulary in Kimi's layout, and records what the tiktoken library does with it.

Writes tests/fixtures/tiktoken.

tools/venv.sh tools/requirements-tiktoken.txt python tools/make_tiktoken_fixture.py
"""

import base64
import collections
import itertools
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tiktoken

OUTPUT = Path(__file__).parent.parent / "tests/fixtures/tiktoken"

LEAD, ENDING = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
PATTERN = (
    rf"[\p{{Han}}]+|{LEAD}{UPPER}*{LOWER}+{ENDING}|{LEAD}{UPPER}+{LOWER}*{ENDING}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
RESERVED, LONGEST_SLICE, LONGEST_RUN = 256, 400_000, 25_000

# By their places among the reserved tokens, and whether each is special.
NAMED = {0: ("[BOS]", True), 1: ("[EOS]", True), 2: ("<|im_end|>", True)}
NAMED |= {22: ("<think>", False), 255: ("[PAD]", True)}

FRAGMENTS = [
    *["the", " the", "The", "THE", "aaaaa", "It's", "'LL", "'\u017f", "ǅ", "ʰ", "e\u0301", "мир"],
    *[" ", " ", "   ", "\n", "\r\n", "\t", "\x1c", "\x85", "\u3000", "\u180e", "\x00"],
    *["1", "2345", "½", ".", "!?", "/", "😀", "\ua7cb"],
    # Of Han's script or only used with it, as letters, marks, numbers and symbols.
    *["中文", "字", "。", "、", "々", "〆", "〇", "⺀", "かな", "ー", "\U00016ff0", "\U00031350"],
]

# Each is a list of parts and how often they repeat.
LONG_TEXTS = [
    [("b", 1), ("a", 2 * LONGEST_RUN + 7)],
    [("the ", 3), ("中文", LONGEST_RUN), ("字", 1)],
    [("x", 1), (" ", LONGEST_RUN + 2), ("the", 1)],
    [("a", 101), ("\x1c", 1), ("a", LONGEST_RUN + 5)],
    [("a", 101), ("<think>", 1), ("a", LONGEST_RUN + 5)],
    [("мир", 1), (" the", LONGEST_SLICE // 4 - 30), ("a", LONGEST_RUN + 200)],
    [(" the", LONGEST_SLICE // 4 - 1), ("<|im_end|>", 1), (" the", 2)],
]


def awkward_text(rng: random.Random, fragments: list[str], length: int) -> str:
    return "".join(rng.choices(fragments, k=length))


def make_ranks() -> dict[bytes, int]:
    """Common runs of bytes, which span words, so that a wrong split changes the ids."""
    rng = random.Random(0)
    text = awkward_text(rng, FRAGMENTS, 20_000).encode()
    tokens = [bytes([byte]) for byte in rng.sample(range(256), 256)]
    for size, count in {2: 500, 3: 400, 4: 400, 5: 300, 6: 300, 9: 100}.items():
        runs = collections.Counter(text[i : i + size] for i in range(len(text) - size))
        tokens += [run for run, _ in runs.most_common(count)]
    tokens[256:] = rng.sample(tokens[256:], len(tokens) - 256)  # so a part may follow its whole
    tokens.append(b" unmerged")
    return {token: rank for rank, token in enumerate(tokens)}


def cut(text: str) -> Iterator[str]:
    for start in range(0, len(text), LONGEST_SLICE):
        part = text[start : start + LONGEST_SLICE]
        places, end = [0], 0
        for _, run in itertools.groupby(part, str.isspace):
            begin, end = end, end + len(list(run))
            places += range(begin + LONGEST_RUN, end, LONGEST_RUN)
        yield from (part[a:b] for a, b in itertools.pairwise([*places, len(part)]))


def encode(encoding: Any, text: str) -> list[int]:
    """transformers takes out the named tokens, and Moonshot's class cuts what lies between."""
    names = "|".join(re.escape(name) for name, _ in NAMED.values())
    pieces = (piece for between in re.split(f"({names})", text) for piece in cut(between))
    return [id for piece in pieces for id in encoding.encode(piece, allowed_special="all")]


def checksum(ids: list[int]) -> int:
    return sum(place * id for place, id in enumerate(ids, 1))


def record(ranks: dict[bytes, int]) -> dict[str, object]:
    first = len(ranks)
    names = [f"<|reserved_token_{first + place}|>" for place in range(RESERVED)]
    for place, (name, _) in NAMED.items():
        names[place] = name
    special = {name: id for id, name in enumerate(names, first)}
    encoding = tiktoken.Encoding(
        "kimi", pat_str=PATTERN, mergeable_ranks=ranks, special_tokens=special
    )

    rng = random.Random(1)
    fragments = [*FRAGMENTS, *names[1:4], "<think>", "<|im_", " unmerged"]
    texts = ["", *(awkward_text(rng, fragments, 30) for _ in range(40))]
    texts += [joint.join(FRAGMENTS) for joint in ["中文", "。", "The", " "]]
    return {
        "vocab_size": encoding.n_vocab,
        "encodings": [[text, encode(encoding, text)] for text in texts],
        "checksums": [
            [parts, checksum(encode(encoding, "".join(part * times for part, times in parts)))]
            for parts in LONG_TEXTS
        ],
    }


def main() -> None:
    ranks = make_ranks()
    config = {
        "added_tokens_decoder": {
            str(len(ranks) + place): {"content": name, "special": special}
            for place, (name, special) in NAMED.items()
        },
        "bos_token": "[BOS]",
        "eos_token": "[EOS]",
        "tokenizer_class": "TikTokenTokenizer",
    }
    OUTPUT.mkdir(exist_ok=True)
    lines = (f"{base64.b64encode(token).decode()} {rank}\n" for token, rank in ranks.items())
    (OUTPUT / "tiktoken.model").write_text("".join(lines), encoding="utf-8")
    for name, content in {"tokenizer_config.json": config, "expected.json": record(ranks)}.items():
        text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
        (OUTPUT / name).write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
