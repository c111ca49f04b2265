"""Runs clang-tidy on C++ files in parallel, skipping those that have passed unchanged.

Files that the build compiles together are checked together, in a fraction of the time, and the
large libraries are parsed once for all of them.

A pass is recorded in the user's cache folder under a hash of all that could change the verdict:
the tool, its configuration, the compiler flags, and the content of every file included. The hash
leaves out where the checkout lies, so a fresh clone reuses the passes of another.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
ARM_BUILD = BUILD / "arm"
TIDY = "clang-tidy-22"
CLANG = "clang++-22"
COMMON_CODE = ROOT / "cmake" / "common_code.hpp"
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "halfbyte" / "tidy"


@dataclass(frozen=True)
class Verdict:
    includes: list[Path]
    passed: bool
    cached: bool = False


def read_commands(build: Path) -> dict[Path, list[list[str]]]:
    """Each source's compiler commands, less the output file. A source may be built many ways."""
    commands: dict[Path, list[list[str]]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = words.index("-o")
        del words[output : output + 2]
        # Left out so that CI and a developer's build share their passes.
        words = [word for word in words if word != "-Werror"]
        commands.setdefault(Path(entry["file"]).resolve(), []).append(words)
    return commands


def members(source: Path) -> set[Path]:
    """The files that CMake has joined in this one, or else itself."""
    if not source.is_relative_to(BUILD):
        return {source}
    return {Path(name).resolve() for name in re.findall(r'#include "(.*)"', source.read_text())}


def find_includes(command: list[str]) -> list[Path]:
    """Every file that the command reads, the source too."""
    rule = subprocess.run([*command, "-M"], cwd=BUILD, stdout=subprocess.PIPE, text=True)
    rule.check_returncode()
    words = re.findall(r"(?:\\[ #]|\S)+", rule.stdout.replace("\\\n", " "))
    return [resolve(re.sub(r"\\([ #])", r"\1", word)) for word in words[1:]]


@functools.cache
def resolve(name: str) -> Path:
    return (BUILD / name).resolve()


@functools.cache
def content_hash(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def tool_hash() -> str:
    version = subprocess.run([TIDY, "--version"], capture_output=True, text=True, check=True)
    return version.stdout + content_hash(Path(__file__))


def pass_record(source: Path, commands: list[list[str]], includes: list[Path]) -> Path:
    configs = [folder / ".clang-tidy" for folder in source.parents if folder.is_relative_to(ROOT)]
    # A joined source only lists its members, by paths that differ between checkouts.
    written = [path for path in includes if path != source or not path.is_relative_to(BUILD)]
    inputs = [*filter(Path.exists, configs), *written]
    lines = [tool_hash(), *map(" ".join, commands)]
    lines += [f"{path} {content_hash(path)}" for path in inputs]
    text = re.sub(rf"(^|\s|-I|=\"?){re.escape(str(ROOT))}(?![\w.-])", r"\1.", "\n".join(lines))
    return PASSES / hashlib.sha256(text.encode()).hexdigest()


PRECOMPILING = threading.Lock()


@functools.cache
def precompile_common_code() -> list[str]:
    """The arguments that make clang-tidy use it."""
    result = BUILD / "tidy.pch"
    shared = ["-O0", "-DFMT_CONSTEVAL="]
    flags = ["-std=c++20", "-w", "-fpch-instantiate-templates", *shared]
    subprocess.run([CLANG, *flags, COMMON_CODE, "-o", result], check=True)
    return [f"--extra-arg={word}" for word in [*shared, "-include-pch", result]]


def check(source: Path, build: Path, commands: list[list[str]]) -> Verdict:
    try:
        includes = [path for command in commands for path in find_includes(command)]
    except subprocess.CalledProcessError:
        return Verdict([], passed=False)  # The compiler has said why.

    record = pass_record(source, commands, includes)
    if record.exists():
        return Verdict(includes, passed=True, cached=True)

    command = [TIDY, "-p", str(build), "--quiet", str(source)]
    if build == BUILD and any(path.name in ("json.hpp", "gtest.h") for path in includes):
        with PRECOMPILING:
            command += precompile_common_code()
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode == 0:
        record.touch()
    else:
        print(f"{source.relative_to(ROOT)} fails:\n{result.stdout}", flush=True)
    return Verdict(includes, passed=result.returncode == 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("files", nargs="+", type=Path, help="sources, and headers they include")
    arguments = parser.parse_args()

    files = {path.resolve() for path in arguments.files}
    # The cross build, once it is configured, serves for the sources that only it compiles.
    commands: dict[Path, tuple[Path, list[list[str]]]] = {}
    left = set(files)
    for build in [BUILD, ARM_BUILD] if ARM_BUILD.exists() else [BUILD]:
        for source, its_commands in read_commands(build).items():
            if members(source) & left:
                commands[source] = build, its_commands
                left -= members(source)
    # Largest first, so that no core is left waiting for one long file at the end.
    sources = sorted(commands, key=lambda path: -sum(one.stat().st_size for one in members(path)))
    PASSES.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        verdicts = list(pool.map(lambda source: check(source, *commands[source]), sources))

    unchecked = files.difference(*(verdict.includes for verdict in verdicts), sources)
    for path in sorted(unchecked):
        print(f"{os.path.relpath(path)} cannot be checked: nothing compiles or includes it")
    failed = sum(not verdict.passed for verdict in verdicts)
    cached = sum(verdict.cached for verdict in verdicts)
    print(f"clang-tidy: {len(sources)} sources, {cached} unchanged, {failed} with faults")
    return 1 if failed or unchecked else 0


if __name__ == "__main__":
    sys.exit(main())
