"""What is counted of a kernel, on every chip.

Counts are static: both sides of a branch count, and an inner loop counts once. They can prove a
kernel slow, but never fast.
"""

import re
from dataclasses import dataclass

from tools.gpu_kernels.loops import Code

# A matrix unit's rate for BF16, on gfx950 and on Hopper. FP8 doubles it, and FP4 doubles it again.
BF16_FLOPS_A_CYCLE = 1024

# Of one weight, with its share of any scale that comes with every few.
WEIGHT_BYTES = {"bf16": 2, "fp8": 1, "int8": 1, "int4": 9 / 16, "mxfp4": 17 / 32, "nvfp4": 9 / 16}


@dataclass(frozen=True)
class MainLoop:
    matrix_instructions: int
    others: float  # other instructions, for every 16 cycles of the matrix unit
    flops_a_byte: float | None  # that it asks of global memory
    drains: int  # waits that leave no load in flight
    kib_in_flight: float | None  # the most, for one wave
    thin_reads: int  # of one or two bytes of shared memory
    fp4_operands: int = 0  # how many of the two that its matrix instruction takes
    loader_instructions: int | None = None  # in the loop of the waves that load, if those are apart


@dataclass(frozen=True)
class Kernel:
    name: str
    registers: int
    spills: bool  # or keeps anything on a stack
    loop: MainLoop | None = None
    shared_bytes: int | None = None
    resident_waves: int | None = None  # on each of a compute unit's four SIMDs
    releases: int = 0
    hasty_releases: int = 0  # that something can overtake
    early_uses: int = 0  # reads of shared memory whose results are used before they are waited for
    unsound_packed: int = 0  # packed float32 instructions of a form that gfx950 gets wrong
    is_serialized: bool = False  # ptxas makes its products wait for one another


@dataclass(frozen=True)
class Tile:
    """What a product's name says, such as piped_mxfp4_128x64_5 or gemm_bf16_256x256x64_s2."""

    weights: str
    rows: int
    outputs: int
    stages: int  # 0 if it does not say

    def column_bytes(self) -> float:
        """With activations in BF16."""
        return 2 * self.rows + WEIGHT_BYTES[self.weights] * self.outputs

    def flops_a_byte(self) -> float:
        return 2 * self.rows * self.outputs / self.column_bytes()

    def ring_bytes(self, stage_flops: int) -> float:
        """For each wave that multiplies 16 outputs by all rows, with so many FLOPs in a stage."""
        return self.stages * stage_flops / self.flops_a_byte()


def tile_in(name: str) -> Tile | None:
    found = re.search(rf"({'|'.join(WEIGHT_BYTES)})\w*?_(\d+)x(\d+)(?:x\d+)?(?:_s?(\d+))?", name)
    if found is None:
        return None
    return Tile(found[1], int(found[2]), int(found[3]), int(found[4] or 0))


def matrix_instructions(loop: Code) -> int:
    return sum(one.flops > 0 for one in loop)


def others(loop: Code) -> float:
    return 16 * (len(loop) - matrix_instructions(loop)) / sum(one.cycles for one in loop)


def flops_a_byte(loop: Code, loaded_bytes: int) -> float | None:
    return sum(one.flops for one in loop) / loaded_bytes if loaded_bytes else None


def number(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    if found is None:
        raise SystemExit(f"the compiler's output has nothing like {pattern}")
    return int(found[1])


def sections(start: str, text: str) -> dict[str, str]:
    """The text after each match of `start`, by the kernel that it names."""
    pieces = re.split(start, text, flags=re.MULTILINE)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))
