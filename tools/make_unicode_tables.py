"""Writes src/text/tokenizer/unicode_tables.h by asking the tokenizers library about each character.

The tables hold where it differs from Unicode 14, which both Debian 12's PCRE2 and Python 3.11 know.

tools/venv.sh tests/conformance/requirements.txt python tools/make_unicode_tables.py
"""

import itertools
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import tokenizers
from tokenizers import Regex, normalizers

OUTPUT = Path(__file__).parent.parent / "src/text/tokenizer/unicode_tables.h"
CODES = [*range(0xD800), *range(0xE000, 0x40000), *range(0xE0000, 0xE1000)]
VOWEL_SEPARATOR = 0x180E  # a space to PCRE2 alone


def oniguruma_categories() -> dict[int, str]:
    text = "".join(map(chr, CODES))
    categories = {}
    for category in set(map(unicodedata.category, text)):
        members = normalizers.Replace(Regex(rf"\P{{{category}}}+"), "").normalize_str(text)
        categories.update(dict.fromkeys(map(ord, members), category))
    return categories


def runs(labels: dict[int, str]) -> Iterator[tuple[int, int]]:
    """The ranges of consecutive codes that share a label."""
    numbered = enumerate(sorted(labels))
    for _, run in itertools.groupby(numbered, lambda pair: (pair[1] - pair[0], labels[pair[1]])):
        codes = [code for _, code in run]
        yield codes[0], codes[-1]


def stand_ins() -> list[str]:
    categories = oniguruma_categories()
    changed = {
        code: category
        for code, category in categories.items()
        if category != unicodedata.category(chr(code)) or code == VOWEL_SEPARATOR
    }

    def nearest_alike(code: int) -> int:
        neighbours = (code + sign * step for step in itertools.count(1) for sign in (-1, 1))
        return next(
            other
            for other in neighbours
            if categories.get(other) == categories[code]
            and other not in changed
            and len(chr(other).encode()) == len(chr(code).encode())
        )

    return [f"{{0x{a:05X}, 0x{b:05X}, 0x{nearest_alike(a):05X}}}" for a, b in runs(changed)]


def unnormalized() -> list[str]:
    decompose = normalizers.NFD().normalize_str
    codes = set()
    for char in map(chr, CODES):
        parts = unicodedata.normalize("NFD", char)
        between_marks = f"\u0345{char}\u0334"  # of the highest class and of the lowest
        if unicodedata.combining(char) and decompose(between_marks) == between_marks:
            codes.add(ord(char))
        elif parts != char and decompose(char) == char:
            codes.update((ord(char), ord(parts[-1])))
    return [f"{{0x{a:05X}, 0x{b:05X}}}" for a, b in runs(dict.fromkeys(codes, ""))]


def table(kind: str, name: str, entries: list[str], per_line: int) -> str:
    rows = (entries[i : i + per_line] for i in range(0, len(entries), per_line))
    body = "".join(f"    {', '.join(row)},\n" for row in rows)
    return f"inline constexpr std::array<{kind}, {len(entries)}> {name}{{{{\n{body}}}}};"


def main() -> None:
    if unicodedata.unidata_version != "14.0.0":
        raise SystemExit("Run this with Python 3.11, which has Unicode 14.")
    OUTPUT.write_text(f"""\
// Written by tools/make_unicode_tables.py from tokenizers {tokenizers.__version__}.
#pragma once

#include <array>

namespace halfbyte {{

struct CodeRange {{
    char32_t first;
    char32_t last;
}};

struct StandIn {{
    char32_t first;
    char32_t last;
    char32_t code;
}};

// clang-format off

/// Characters that PCRE2 and Oniguruma class differently, nearly all newer than Unicode 14, and
/// an older one of the same category and UTF-8 length.
{table("StandIn", "kStandIns", stand_ins(), 3)}

/// Characters of Unicode 14 that are too new for the normalizer of tokenizers.
{table("CodeRange", "kUnnormalized", unnormalized(), 4)}

// clang-format on

}}  // namespace halfbyte
""")


if __name__ == "__main__":
    main()
