"""Writes calibration.txt and held-out.txt, which share no paragraph, into a folder.

They are cut from the language reference that comes with Python, so nothing is downloaded.
"""

import sys
from pathlib import Path
from pydoc_data.topics import topics

RUN = 40  # paragraphs that stay together
HELD_OUT_EVERY = 5


def write_texts(folder: Path) -> tuple[Path, Path]:
    # Some topics repeat others whole.
    paragraphs = list(dict.fromkeys("\n\n".join(topics.values()).split("\n\n")))
    runs = ["\n\n".join(paragraphs[i : i + RUN]) for i in range(0, len(paragraphs), RUN)]

    calibration, held_out = folder / "calibration.txt", folder / "held-out.txt"
    calibration.write_text("\n\n".join(r for i, r in enumerate(runs) if i % HELD_OUT_EVERY))
    held_out.write_text("\n\n".join(runs[::HELD_OUT_EVERY]))
    return calibration, held_out


if __name__ == "__main__":
    write_texts(Path(sys.argv[1]))
