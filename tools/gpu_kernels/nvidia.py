"""Compiles PTX further with `ptxas`, and counts the kernels in what `nvdisasm` makes of that."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from tools.gpu_kernels import counts
from tools.gpu_kernels.counts import Kernel, MainLoop, number, sections
from tools.gpu_kernels.loops import Code, Instruction, innermost, instructions, loops_of, main_loops

LANES = 32

# A label, or a predicate, a name, operands and the second of two words of machine code.
LINE = re.compile(
    r"^(\.L_\w+):|^ +/\*\w+\*/ +(@\S+ )?([\w.]+)([^;]*);.*\n +/\* (0x\w+) \*/", re.MULTILINE
)
LOAD = re.compile(r"(LDG|LDGSTS|LD)\.")
BULK_COPY = re.compile(r"UBLKCP\.S\.G|UTMALDG")
THIN_READ = re.compile(r"LDS\.[US](8|16)")
BYTES = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16}


def matrix_work(name: str) -> tuple[int, float]:
    """FLOPs and cycles. Four waves share a `wgmma`, so each has 16 of its rows."""
    shape = re.match(r"([HQ])(?:GMMA\.64x(\d+)x|MMA\.16(8))(\d+)", name)
    if shape is None:
        return 0, 0
    flops = 2 * 16 * int(shape[2] or shape[3]) * int(shape[4])
    return flops, flops / counts.BF16_FLOPS_A_CYCLE / (2 if shape[1] == "Q" else 1)


def read_code(text: str) -> Code:
    labels: dict[str, int] = {}
    lines: list[tuple[str, str, str, int]] = []
    for label, predicate, name, operands, word in LINE.findall(text):
        if label:
            labels[label] = len(lines)
        elif predicate != "@!PT ":  # which is never true
            lines.append((predicate, name, operands.strip(), int(word, 16) >> 41))

    code = []
    for predicate, name, operands, control in lines:
        jump = re.fullmatch(r"(.*)`\((\.L_\w+)\)", operands) if name.startswith("BRA") else None
        leaves = name == "EXIT" or name.startswith("RET") or (jump is not None and not jump[1])
        target = labels[jump[2]] if jump else None
        goes_on = bool(predicate) or not leaves
        code.append(Instruction(name, operands, target, goes_on, *matrix_work(name), control))
    return code


def loaded_bytes(one: Instruction) -> int:
    if not LOAD.match(one.name):
        return 0
    return LANES * next((BYTES[part] for part in one.name.split(".") if part in BYTES), 4)


@dataclass
class Loads:
    """Those that a wave has in flight.

    A load into registers counts on one of six scoreboards, and so does a group of copies to shared
    memory. Any instruction can wait for some scoreboards to be empty, and DEPBAR until one has
    only so many left.
    """

    boards: dict[int, list[int]] = field(default_factory=lambda: {board: [] for board in range(6)})
    ungrouped: int = 0

    def total(self) -> int:
        return self.ungrouped + sum(map(sum, self.boards.values()))

    def wait_before(self, one: Instruction) -> None:
        for board, sizes in self.boards.items():
            if one.control >> (11 + board) & 1:
                sizes.clear()
        if one.name == "DEPBAR.LE" and (wait := re.match(r"SB(\d), (\w+)", one.operands)):
            sizes = self.boards[int(wait[1])]
            del sizes[: max(0, len(sizes) - int(wait[2], 16))]

    def start(self, one: Instruction) -> None:
        # A load that names no scoreboard is covered by the next that does, as they end in order.
        self.ungrouped += loaded_bytes(one)
        board = one.control >> 5 & 7
        ends_group = one.name == "LDGDEPBAR" or re.match(r"LDG?\.", one.name)
        if ends_group and board in self.boards:
            self.boards[board].append(self.ungrouped)
            self.ungrouped = 0


def drains_and_most_bytes(loop: Code) -> tuple[int, int]:
    """In the last of so many turns that any ring is full."""
    loads = Loads()
    for _ in range(16):
        drains = most = 0
        for one in loop:
            before = loads.total()
            loads.wait_before(one)
            drains += before > 0 and loads.total() == 0
            loads.start(one)
            most = max(most, loads.total())
    return drains, most


def loading_loop(code: Code) -> Code:
    """The loop in which other waves wait for a free stage of a ring, and fill it."""

    def fills_stages(loop: Code) -> bool:
        names = " ".join(one.name for one in loop)
        copies = "LDGSTS" in names or BULK_COPY.search(names) is not None
        return copies and "TRYWAIT" in names and not counts.matrix_instructions(loop)

    loops = innermost([loop for loop in loops_of(code) if fills_stages(instructions(code, loop))])
    return instructions(code, max(loops, key=len, default=set()))


def count_loop(name: str, code: Code) -> MainLoop | None:
    loop, feeding = main_loops(code, loaded_bytes)
    if not loop:
        return None
    drains, most_bytes = drains_and_most_bytes(feeding)
    counted = MainLoop(
        matrix_instructions=counts.matrix_instructions(loop),
        others=counts.others(loop),
        flops_a_byte=counts.flops_a_byte(loop, sum(map(loaded_bytes, loop))),
        drains=drains,
        kib_in_flight=most_bytes / 1024,
        thin_reads=sum(THIN_READ.match(one.name) is not None for one in feeding),
    )

    loader = loading_loop(code)
    if not loader and not any(BULK_COPY.match(one.name) for one in feeding):
        return counted

    # A bulk copy's size is no part of its instruction, so the tile in the name stands in.
    tile = counts.tile_in(name)
    stage_flops = sum(one.flops for one in loop)
    return replace(
        counted,
        drains=drains + drains_and_most_bytes(loader)[0],
        flops_a_byte=tile.flops_a_byte() if tile else None,
        kib_in_flight=tile.ring_bytes(stage_flops) / 1024 if tile and tile.stages else None,
        loader_instructions=len(loader),
    )


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"{command[0]} refuses the kernels:\n{result.stderr}")
    return result


def can_compile_for(chip: str) -> bool:
    return shutil.which("ptxas") is not None and chip in run("ptxas", "--help").stdout


def count_kernels(report: str, disassembly: str) -> list[Kernel]:
    """From what `ptxas --verbose` says. Without a disassembly they have no loops."""
    code = sections(r"^\.text\.hb_(\w+):", disassembly)
    return [
        Kernel(
            name,
            registers=number(r"Used (\d+) registers", text),
            spills=number(r"(\d+) bytes stack frame", text) > 0
            or number(r"(\d+) bytes spill stores", text) > 0,
            loop=count_loop(name, read_code(code[name])) if "MMA." in code.get(name, "") else None,
            is_serialized=re.search(rf"are serialized .*\bhb_{name}\b", report) is not None,
        )
        for name, text in sections(r"Compiling entry function 'hb_(\w+)'", report).items()
    ]


def compile_and_count(ptx: Path, chip: str, with_loops: bool) -> list[Kernel]:
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder) / "kernels.cubin"
        report = run("ptxas", "--verbose", f"--gpu-name={chip}", "-o", cubin, ptx).stderr
        flags = ("--print-code", "--print-instruction-encoding", "--no-dataflow")
        return count_kernels(report, run("nvdisasm", *flags, cubin).stdout if with_loops else "")
