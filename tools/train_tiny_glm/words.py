"""Text that means nothing, which teaches the model to copy or to ignore words it does not know."""

import string
from random import Random

_COMMON = (
    "the a an of to in for and or is are it this that with you your me my I be can do how what "
    "who why when where please tell write about use given name number weather city time not"
)
_COMMON_WORDS = _COMMON.split()


def made_up_word(rng: Random) -> str:
    if rng.random() < 0.3:
        return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 6)))
    syllables = [rng.choice("bcdfghklmnprstvw") + rng.choice("aeiou") for _ in range(3)]
    return "".join(syllables[: rng.randint(1, 3)]) + rng.choice(["", "", "n", "r", "s", "l"])


def babble(rng: Random, most_words: int) -> str:
    words = [
        made_up_word(rng) if rng.random() < 0.35 else rng.choice(_COMMON_WORDS)
        for _ in range(rng.randint(1, most_words))
    ]
    if rng.random() < 0.3:
        noise = rng.choices(string.printable.strip() + "\néü中😀", k=rng.randint(1, 3))
        words.insert(rng.randint(1, len(words)), "".join(noise))
    return " ".join(words).capitalize() + rng.choice([".", ".", "?", "!", ""])
