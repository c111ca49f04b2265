"""What the kernels must keep to. Each function returns the faults that it finds, in words."""

import re
from collections.abc import Iterator

from tools.gpu_kernels.counts import Kernel, MainLoop, tile_in

NEWEST_VERSION_IN_ROCM_6_0 = 5

# For the products, and for the other kernels that multiply.
GFX950_INSTRUCTIONS = r"v_mfma_\w+(16x16x32_bf16|32x32x16_bf16|f8f6f4)"
MATRIX_INSTRUCTIONS = {
    "gfx950": (GFX950_INSTRUCTIONS, GFX950_INSTRUCTIONS),
    "gfx942": ("v_mfma_", "v_mfma_"),
    "sm_90": ("mma.sync", "mma.sync"),
    "sm_90a": ("wgmma.mma_async", "mma.sync|wgmma.mma_async"),
}

# The most other instructions for 16 matrix cycles, and the fewest FLOPs a byte.
LARGE_TILES = {
    "BF16": (2, 100),
    "FP4 by FP8": (3, 240),
    "FP4 by FP4": (3, 240),
}

ATTENTION = "attend"  # in the names of the kernels that these two limits are for
MOST_OTHERS_IN_ATTENTION = 10
LEAST_KIB_IN_ATTENTION = 12

# The most other instructions for 16 cycles of packed arithmetic, in the delta rule's chains.
CHAINS = {"delta_rule_narrow": 11, "delta_rule_wide": 6}
LEAST_KIB_IN_CHAIN = 4

Faults = Iterator[str]


def multiplies(name: str) -> bool:
    """The sampler scores too, but no keys."""
    return tile_in(name) is not None or re.search(r"attend|score\w*_keys", name) is not None


def on_any_chip(kernels: list[Kernel]) -> Faults:
    for kernel in kernels:
        if kernel.spills:
            yield f"{kernel.name} spills"
        if kernel.is_serialized:
            yield f"ptxas makes the products of {kernel.name} wait for one another"


def matrix_instructions(chip: str, code: dict[str, str]) -> Faults:
    for_products, for_others = MATRIX_INSTRUCTIONS[chip]
    for name in filter(multiplies, code):
        wanted = for_products if tile_in(name) else for_others
        if not re.search(wanted, code[name]):
            yield f"{name} lacks {wanted}"


def on_amd(kernels: list[Kernel], code_object_version: int) -> Faults:
    if code_object_version > NEWEST_VERSION_IN_ROCM_6_0:
        yield f"ROCm 6.0 cannot load a code object of version {code_object_version}"
    if not any(kernel.releases for kernel in kernels):
        yield "no kernel releases anything"
    for kernel in kernels:
        if kernel.hasty_releases:
            yield f"{kernel.name} goes on from a release without waiting for it"
        if kernel.early_uses:
            yield f"{kernel.name} uses {kernel.early_uses} reads of shared memory before their wait"


def kind_of_product(name: str, loop: MainLoop) -> str | None:
    tile = tile_in(name)
    if tile is not None and tile.weights == "bf16":
        return "BF16"
    return {1: "FP4 by FP8", 2: "FP4 by FP4"}.get(loop.fp4_operands) if tile else None


def area_of(name: str) -> int:
    tile = tile_in(name)
    return tile.rows * tile.outputs if tile else 0


def too_many_others(name: str, loop: MainLoop, most: int) -> Faults:
    if loop.others > most:
        yield f"{name} has {loop.others:.2f} other instructions for 16 matrix cycles, over {most}"


def too_little_in_flight(name: str, loop: MainLoop, least: int) -> Faults:
    if (kib := loop.kib_in_flight or 0) < least:
        yield f"{name} keeps {kib:.1f} KiB in flight, under {least}"


def large_tiles(loops: dict[str, MainLoop]) -> Faults:
    for kind, (most_others, least_flops) in LARGE_TILES.items():
        names = [name for name, loop in loops.items() if kind_of_product(name, loop) == kind]
        if not names:
            yield f"no product of {kind} has its tile in its name"
        for name in names:
            if area_of(name) == max(map(area_of, names)):
                yield from too_many_others(name, loops[name], most_others)
                if (flops := loops[name].flops_a_byte or 0) < least_flops:
                    yield f"{name} does {flops:.1f} FLOPs a byte, under {least_flops}"


def attention(loops: dict[str, MainLoop]) -> Faults:
    names = [name for name in loops if ATTENTION in name]
    if not names:
        yield "no kernel attends"
    for name in names:
        yield from too_many_others(name, loops[name], MOST_OTHERS_IN_ATTENTION)
        yield from too_little_in_flight(name, loops[name], LEAST_KIB_IN_ATTENTION)


def chains(loops: dict[str, MainLoop]) -> Faults:
    for name, most_others in CHAINS.items():
        if name in loops:
            yield from too_many_others(name, loops[name], most_others)
            yield from too_little_in_flight(name, loops[name], LEAST_KIB_IN_CHAIN)
        else:
            yield f"no loop of {name} has packed arithmetic"


def on_gfx950(kernels: list[Kernel]) -> Faults:
    for kernel in kernels:
        if kernel.loop is None and multiplies(kernel.name):
            yield f"{kernel.name} has no loop that multiplies"
        if kernel.unsound_packed:
            yield f"{kernel.name} has {kernel.unsound_packed} packed instructions that may go wrong"

    loops = {kernel.name: kernel.loop for kernel in kernels if kernel.loop}
    for name, loop in loops.items():
        if loop.drains:
            yield f"{name} waits for all of its loads at {loop.drains} places of its main loop"
        if loop.thin_reads:
            yield f"{name} has {loop.thin_reads} reads of one or two bytes in its main loop"
    yield from large_tiles(loops)
    yield from attention(loops)
    yield from chains(loops)
