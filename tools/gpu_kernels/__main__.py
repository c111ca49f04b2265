"""Checks the compiled GPU kernels, and prints their counts as tables for the docs.

Usage: python3 -m tools.gpu_kernels build/gpu

It fails if a kernel breaks a limit of limits.py. NVIDIA's registers are allocated only when PTX is
compiled further, so they are checked where `ptxas` is installed. Counting Hopper's main loops also
takes `nvdisasm`.
"""

import argparse
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.gpu_kernels import amd, limits, nvidia, tables
from tools.gpu_kernels.counts import Kernel, sections

# The PTX that each chip runs. The plain one is for those after Hopper.
PTX_OF = {"sm_90a": "sm_90a", "sm_100": "sm_90"}

Chips = dict[str, list[Kernel]]


def check_amd(folder: Path, faults: list[str]) -> Chips:
    chips = {}
    for chip in ("gfx950", "gfx942"):
        assembly = (folder / f"kernels-{chip}.s").read_text()
        version = amd.code_object_version((folder / f"kernels-{chip}.co").read_bytes())
        chips[chip] = amd.count_kernels(assembly)
        found = [
            *limits.matrix_instructions(chip, sections(r"^hb_(\w+):", assembly)),
            *limits.on_amd(chips[chip], version),
            *(limits.on_gfx950(chips[chip]) if chip == "gfx950" else ()),
        ]
        faults += [f"{chip}: {fault}" for fault in found]
    return chips


def check_nvidia(folder: Path, faults: list[str]) -> Chips:
    for chip in ("sm_90a", "sm_90"):
        code = sections(r"\.entry hb_(\w+)\(", (folder / f"kernels-{chip}.ptx").read_text())
        faults += [f"{chip}: {fault}" for fault in limits.matrix_instructions(chip, code)]

    def count(chip: str) -> list[Kernel]:
        with_loops = chip == "sm_90a" and shutil.which("nvdisasm") is not None
        return nvidia.compile_and_count(folder / f"kernels-{PTX_OF[chip]}.ptx", chip, with_loops)

    chips = list(filter(nvidia.can_compile_for, PTX_OF))
    with ThreadPoolExecutor() as pool:
        return dict(zip(chips, pool.map(count, chips), strict=True))


def print_tables(chips: Chips) -> None:
    print(f"Main loops on gfx950, for one wave\n\n{tables.main_loops(chips['gfx950'])}\n")
    if any(kernel.loop for kernel in chips.get("sm_90a", [])):
        print(f"Main loops on Hopper, for one wave\n\n{tables.main_loops(chips['sm_90a'])}\n")
    else:
        print("Hopper's main loops are not counted, which takes both ptxas and nvdisasm.\n")

    print("Registers of a lane; for AMD also KiB of shared memory, and waves on a SIMD\n")
    print(tables.usage(chips))
    if unchecked := [chip for chip in PTX_OF if chip not in chips]:
        print(f"\nNo ptxas for {', '.join(unchecked)} is installed, so spills there go unchecked.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder

    faults: list[str] = []
    chips = check_amd(folder, faults) | check_nvidia(folder, faults)
    for chip, kernels in chips.items():
        faults += [f"{chip}: {fault}" for fault in limits.on_any_chip(kernels)]

    print_tables(chips)
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
