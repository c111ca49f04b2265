"""Checks that each source compiles by itself, which a unity build does not show.

It only parses them. To make that quick, the standard library is precompiled, so a missing include
of the standard library's can go unnoticed.
"""

import argparse
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.tidy import BUILD, CLANG, members

FLAGS = ["-std=c++20", "-w", "-DFMT_CONSTEVAL="]


def unity_members() -> dict[Path, list[str]]:
    """Each source that the build compiles only with others, and its defines and include paths."""
    flags = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        for source in members(Path(entry["file"])) - {Path(entry["file"])}:
            flags[source] = [word for word in words if word.startswith(("-D", "-I", "-isystem"))]
    return flags


def precompile_standard_library() -> Path:
    result = BUILD / "std.pch"
    command = [CLANG, *FLAGS, "-fpch-instantiate-templates", "-x", "c++-header", "-", "-o"]
    subprocess.run([*command, str(result)], input=b"#include <bits/stdc++.h>\n", check=True)
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()

    flags = unity_members()
    sources = sorted(path for path in flags if path.is_relative_to(arguments.folder.resolve()))
    parse = [CLANG, *FLAGS, "-fsyntax-only", "-include-pch", str(precompile_standard_library())]

    def fails(source: Path) -> bool:
        return subprocess.run([*parse, *flags[source], str(source)]).returncode != 0

    with ThreadPoolExecutor(arguments.jobs) as pool:
        failed = sum(pool.map(fails, sources))
    print(f"compiled alone: {len(sources)} sources, {failed} with faults")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
