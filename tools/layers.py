"""Checks that each folder of src/ includes only what lies below it, and has a folder of tests.

CMake cannot: a target may include any header, whether or not it links that header's library.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_LAYERS = 14

CORE = "base checkpoint text device distributed model scheduler engine"

# What each may include besides itself, lowest first.
LAYERS = {
    "base": "",
    "checkpoint": "base",
    "text": "base",
    "device": "base",
    "distributed": "base device",
    "model": "base checkpoint device",
    "scheduler": "base",
    "engine": "base checkpoint device distributed model scheduler",
    "runtime": CORE,
    "server": f"{CORE} runtime",
    "api": f"{CORE} runtime",
    "toolkit": f"{CORE} runtime server",
    "cli": f"{CORE} runtime server toolkit",
}

# Each may include those before it.
TOOLKIT = "common client synth quantize eval bench profile tune plan selftest gpu_kit report"

# Only the engine's runner drives a model.
FORWARD_PASS = "model/forward.h"


def folder_faults(src: Path) -> Iterator[str]:
    if len(LAYERS) > MOST_LAYERS:
        yield f"there are more than {MOST_LAYERS} layers"
    for place, (layer, below) in enumerate(LAYERS.items()):
        if not set(below.split()) <= set(list(LAYERS)[:place]):
            yield f"{layer} may include a layer that is not below it"
        if not (src.parent / "tests" / layer).is_dir():
            yield f"tests/{layer} is missing"
    for parent, known in [(src, list(LAYERS)), (src / "toolkit", TOOLKIT.split())]:
        for folder in sorted(parent.iterdir()):
            if folder.is_dir() and folder.name not in known:
                yield f"{folder.relative_to(src.parent)} has no place in tools/layers.py"


def may_include(source: Path, header: Path) -> bool:
    """Both are relative to src/."""
    own, other = source.parts[0], header.parts[0]
    if str(header) == FORWARD_PASS:
        return own == "model" or source.is_relative_to("engine/runner")
    if own == other == "toolkit":
        parts = TOOLKIT.split()
        return parts.index(header.parts[1]) <= parts.index(source.parts[1])
    return own == other or other in LAYERS[own].split()


def include_faults(src: Path) -> Iterator[str]:
    for path in sorted(file for file in src.glob("*/**/*") if file.is_file()):
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', path.read_text(), re.MULTILINE):
            source = path.relative_to(src)
            if ".." in name or ((src / name).is_file() and not may_include(source, Path(name))):
                yield f"src/{source} may not include {name}"


def main() -> int:
    src = ROOT / "src"
    faults = list(folder_faults(src)) or list(include_faults(src))
    print("\n".join(faults) or f"layers: {len(LAYERS)}, and every include goes down")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
