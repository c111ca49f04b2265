"""Checks the compiled GPU kernels, and prints what each takes of its chip.

Usage: python3 tools/gpu_kernels.py build/gpu

It fails if a kernel spills registers or keeps anything on a stack, if a kernel that multiplies
lacks its chip's matrix instruction, if a store can overtake a release, if Hopper's products cannot
overlap, or if ROCm 6.0 could not load a code object. NVIDIA's registers are allocated only when PTX
is compiled further, so they are checked where `ptxas` is installed.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

MULTIPLYING = re.compile(r"split_|staged_|piped_|attend|score_keys")
BF16_INSTRUCTIONS = {
    "gfx950": "v_mfma_f32_16x16x32_bf16",
    "gfx942": "v_mfma_f32_16x16x16_bf16",
    "sm_90": "mma.sync.aligned.m16n8k16",
    "sm_90a": "mma.sync.aligned.m16n8k16",
}
# Operand format 4 is FP4. The weights are A, whose format is `cbsz`.
FP4_INSTRUCTIONS = {
    "by_fp8": r"v_mfma_scale_f32_16x16x128_f8f6f4 .* cbsz:4$",
    "by_fp4": r"v_mfma_scale_f32_16x16x128_f8f6f4 .* cbsz:4 blgp:4$",
}
WRITE_BACK = "buffer_wbl2"
NEWEST_VERSION_IN_ROCM_6_0 = 5


@dataclass(frozen=True)
class Usage:
    figures: str
    spilled: int


def number(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    if found is None:
        raise SystemExit(f"the compiler's output has nothing like {pattern}")
    return int(found[1])


def sections(start: str, text: str) -> dict[str, str]:
    """The text after each match of `start`, by the kernel that it names."""
    pieces = re.split(start, text, flags=re.MULTILINE)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


def amd_usage(assembly: str) -> dict[str, Usage]:
    notes = sections(r"^ +\.name: +hb_(\w+)$", assembly)
    return {
        name: Usage(
            # The last are the waves for each of a unit's four SIMDs, and a block has four.
            figures="{} / {:.0f} / {}".format(
                number(r"; TotalNumVgprs: (\d+)", code),
                number(r"; LDSByteSize: (\d+)", code) / 1024,
                number(r"; Occupancy: (\d+)", code),
            ),
            spilled=number(r"; ScratchSize: (\d+)", code)
            + number(r"\.vgpr_spill_count: +(\d+)", notes[name])
            + number(r"\.sgpr_spill_count: +(\d+)", notes[name]),
        )
        for name, code in sections(r"^hb_(\w+):", assembly).items()
    }


def nvidia_usage(ptx: Path, chip: str) -> dict[str, Usage]:
    command = ["ptxas", "--verbose", f"--gpu-name={chip}", "--output-file", os.devnull, str(ptx)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"ptxas refuses the kernels for {chip}:\n{result.stderr}")
    if "are serialized" in result.stderr:
        raise SystemExit(f"ptxas makes products wait for one another:\n{result.stderr}")

    usage = {}
    for name, text in sections(r"Compiling entry function 'hb_(\w+)'", result.stderr).items():
        registers = number(r"Used (\d+) registers", text)
        spilled = number(r"(\d+) bytes stack frame", text) + number(r"(\d+) bytes spill st", text)
        usage[name] = Usage(str(registers), spilled)
    return usage


def missing_instructions(chip: str, kernels: dict[str, str]) -> list[str]:
    wanted = {name: BF16_INSTRUCTIONS[chip] for name in kernels if MULTIPLYING.match(name)}
    if chip == "gfx950":
        for suffix, instruction in FP4_INSTRUCTIONS.items():
            wanted |= {f"{kind}_mxfp4_{suffix}": instruction for kind in ("split", "staged")}
    if chip == "sm_90a":
        wanted |= {name: "wgmma.mma_async" for name in kernels if name.startswith("piped_")}
    return [
        f"{chip}: {name} lacks {instruction}"
        for name, instruction in wanted.items()
        if not re.search(instruction, kernels.get(name, ""), flags=re.MULTILINE)
    ]


def hasty_releases(chip: str, kernels: dict[str, str]) -> list[str]:
    """On AMD's chips a release starts a write-back, and only a wait for all of memory ends it."""
    faults = (
        [] if WRITE_BACK in kernels["peer_barrier"] else [f"{chip}: the barrier releases nothing"]
    )
    for name, code in kernels.items():
        for rest in code.split(WRITE_BACK)[1:]:
            before_wait = re.split(r"s_waitcnt .*vmcnt\(0\)", rest)[0]
            if re.search(r"_store_|_atomic_|s_c?branch|s_endpgm", before_wait):
                faults.append(f"{chip}: {name} goes on from a release without waiting for it")
    return faults


def code_object_version(file: Path) -> int:
    """The ABI version in its ELF header counts from 0, which is version 2."""
    return file.read_bytes()[8] + 2


def print_table(usage: dict[str, dict[str, Usage]]) -> None:
    print("Registers of a lane; for AMD also KiB of shared memory, and blocks on a compute unit\n")
    print(f"| Kernel | {' | '.join(usage)} |\n|{'---|' * (len(usage) + 1)}")
    for name in dict.fromkeys(name for kernels in usage.values() for name in kernels):
        cells = [kernels[name].figures if name in kernels else "" for kernels in usage.values()]
        print(f"| `{name}` | {' | '.join(cells)} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder

    faults = []
    usage = {}
    for chip in ("gfx950", "gfx942"):
        assembly = (folder / f"kernels-{chip}.s").read_text()
        code = sections(r"^hb_(\w+):", assembly)
        faults += missing_instructions(chip, code) + hasty_releases(chip, code)
        version = code_object_version(folder / f"kernels-{chip}.co")
        if version > NEWEST_VERSION_IN_ROCM_6_0:
            faults.append(f"{chip}: ROCm 6.0 cannot load a code object of version {version}")
        usage[chip] = amd_usage(assembly)

    ptx = {chip: folder / f"kernels-{chip}.ptx" for chip in ("sm_90", "sm_90a")}
    for chip, file in ptx.items():
        faults += missing_instructions(chip, sections(r"\.entry hb_(\w+)\(", file.read_text()))
    if shutil.which("ptxas"):
        known = subprocess.run(["ptxas", "--help"], capture_output=True, text=True).stdout
        targets = {"sm_90a": ptx["sm_90a"], "sm_100": ptx["sm_90"]}
        usage |= {chip: nvidia_usage(file, chip) for chip, file in targets.items() if chip in known}
    else:
        print("Without ptxas, NVIDIA's registers are not checked.\n")

    print_table(usage)
    for chip, kernels in usage.items():
        faults += [f"{chip}: {name} spills" for name, own in kernels.items() if own.spilled]
    print(*faults, sep="\n", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
