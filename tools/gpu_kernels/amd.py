"""Counts the kernels in Clang's assembly for an AMD chip."""

import re
from collections.abc import Callable
from functools import cache

from tools.gpu_kernels import counts
from tools.gpu_kernels.counts import Kernel, MainLoop, number, sections
from tools.gpu_kernels.loops import Code, Instruction, main_loops, successors

LANES = 64
MOST_IN_FLIGHT = 63
MOST_SHARED_IN_FLIGHT = 15
LINE = re.compile(r"^(?:(\.LBB\w+):|[ \t]+([a-z]\w+)([^;\n]*))", re.MULTILINE)
ACCESS = re.compile(r"(?:global|buffer|flat)_(load|store|atomic)_(?:lds_)?([a-z]+?)(?:x(\d))?(_|$)")
BYTES = {"ubyte": 1, "sbyte": 1, "ushort": 2, "sshort": 2, "short": 2, "dword": 4}
THIN_READ = re.compile(r"ds_read_[ui](8|16)")
REGISTERS = re.compile(r"\b([va])\[?(\d+)(?::(\d+))?")
RETURNS = re.compile(r"ds_(read|b?permute|swizzle|\w+_rtn)")
WRITE_BACK = "buffer_wbl2"

# See cmake/mend_packed.awk. It cannot mend op_sel:[1,1,0] or [.,.,1].
UNSOUND_PACKED = re.compile(r"v_pk_(?:add|mul|fma)_f32 .* op_sel:\[(?:0,1|.,1,.|.,.,1)\]")


def fp4_operands(operands: str) -> int:
    """These two fields give the formats of A and B."""
    return operands.count("cbsz:4") + operands.count("blgp:4")


def matrix_work(name: str, operands: str) -> tuple[int, float]:
    """FLOPs and cycles."""
    shape = re.match(r"v_mfma_\w*?(\d+)x(\d+)x(\d+)", name)
    if shape is None:
        return 0, 0
    rows, columns, depth = map(int, shape.groups())
    flops = 2 * rows * columns * depth
    if name.endswith("f8f6f4"):
        speed = 4 if fp4_operands(operands) == 2 else 2
        return flops, flops / counts.BF16_FLOPS_A_CYCLE / speed
    return flops, rows  # whatever its depth


def packed_work(name: str, _operands: str) -> tuple[int, float]:
    """The same for the delta rule, whose products are packed float32 instructions."""
    flops = {"v_pk_mul_f32": 2 * LANES, "v_pk_fma_f32": 4 * LANES}.get(name, 0)
    return flops, 4 if flops else 0


def read_code(text: str, work: Callable[[str, str], tuple[int, float]]) -> Code:
    labels: dict[str, int] = {}
    lines: list[tuple[str, str]] = []
    for label, name, operands in LINE.findall(text.partition(".Lfunc_end")[0]):
        if label:
            labels[label] = len(lines)
        else:
            lines.append((name, operands.strip()))

    return [
        Instruction(
            name,
            operands,
            labels.get(operands),
            name not in ("s_branch", "s_endpgm"),
            *work(name, operands),
        )
        for name, operands in lines
    ]


def loaded_bytes(one: Instruction) -> int:
    access = ACCESS.match(one.name)
    if access is None or access[1] != "load":
        return 0
    return LANES * BYTES[access[2]] * int(access[3] or 1)


def left_in_flight(one: Instruction) -> int | None:
    """How many accesses to global memory a wait for them lets go on."""
    wait = re.search(r"vmcnt\((\d+)\)", one.operands)
    return int(wait[1]) if wait else None


def most_bytes_in_flight(loop: Code) -> int:
    """Loads, stores and atomics share one queue. A ring takes several turns to fill."""
    queue: list[int] = []
    most = 0
    for one in loop * 16:
        if ACCESS.match(one.name):
            queue = [*queue, loaded_bytes(one)][-MOST_IN_FLIGHT:]
            most = max(most, sum(queue))
        elif (left := left_in_flight(one)) is not None:
            queue = queue[-left:] if left else []
    return most


def hasty_releases(code: Code) -> int:
    """A release only starts a write-back, which a wait for all of memory must end at once."""
    hasty = 0
    is_pending = False
    for one in code:
        if one.name == WRITE_BACK:
            is_pending = True
        elif left_in_flight(one) == 0:
            is_pending = False
        elif is_pending and re.search(r"_store_|_atomic_|branch|s_endpgm", one.name):
            hasty += 1
            is_pending = False
    return hasty


@cache
def registers_in(operands: str) -> frozenset[tuple[str, int]]:
    return frozenset(
        (file, index)
        for file, first, last in REGISTERS.findall(operands)
        for index in range(int(first), int(last or first) + 1)
    )


def is_used_early(code: Code, read: int) -> bool:
    """Whether some path touches what a read of shared memory brings before a wait covers it."""
    results = registers_in(code[read].operands.partition(",")[0])
    paths = [(index, 0) for index in successors(code, read)]
    seen = set(paths)
    while paths:
        index, later_accesses = paths.pop()
        one = code[index]
        wait = re.search(r"lgkmcnt\((\d+)\)", one.operands)
        if (wait and int(wait[1]) <= later_accesses) or later_accesses >= MOST_SHARED_IN_FLIGHT:
            continue

        # Another read may take the same registers, since they all end in order.
        touched = one.operands.partition(",")[2] if RETURNS.match(one.name) else one.operands
        if results & registers_in(touched):
            return True
        later_accesses += one.name.startswith("ds_")
        following = {(place, later_accesses) for place in successors(code, index)} - seen
        seen |= following
        paths += following
    return False


def early_uses(code: Code) -> int:
    """Clang 22 takes global_load_lds to count in lgkmcnt. It does not, so the waits for reads that
    such a load follows are too weak (llvm/llvm-project PR 179305)."""
    reads = (index for index, one in enumerate(code) if RETURNS.match(one.name))
    return sum(is_used_early(code, read) for read in reads)


def count_loop(loop: Code, feeding: Code) -> MainLoop:
    return MainLoop(
        matrix_instructions=counts.matrix_instructions(loop),
        others=counts.others(loop),
        flops_a_byte=counts.flops_a_byte(loop, sum(map(loaded_bytes, loop))),
        drains=sum(left_in_flight(one) == 0 for one in feeding),
        kib_in_flight=most_bytes_in_flight(feeding) / 1024,
        thin_reads=sum(THIN_READ.match(one.name) is not None for one in feeding),
        fp4_operands=min(fp4_operands(one.operands) for one in loop if one.flops),
    )


def count_kernel(name: str, text: str, notes: str) -> Kernel:
    code = read_code(text, packed_work if name.startswith("delta_rule") else matrix_work)
    loop, feeding = main_loops(code, loaded_bytes)
    spilled = (
        number(r"; ScratchSize: (\d+)", text),
        number(r"\.sgpr_spill_count: +(\d+)", notes),
        number(r"\.vgpr_spill_count: +(\d+)", notes),
    )
    return Kernel(
        name,
        registers=number(r"; TotalNumVgprs: (\d+)", text),
        spills=any(spilled),
        loop=count_loop(loop, feeding) if loop else None,
        shared_bytes=number(r"; LDSByteSize: (\d+)", text),
        resident_waves=number(r"; Occupancy: (\d+)", text),
        releases=sum(one.name == WRITE_BACK for one in code),
        hasty_releases=hasty_releases(code),
        early_uses=early_uses(code),
        unsound_packed=len(UNSOUND_PACKED.findall(text)),
    )


def count_kernels(assembly: str) -> list[Kernel]:
    notes = sections(r"^ +\.name: +hb_(\w+)$", assembly)
    return [
        count_kernel(name, text, notes[name])
        for name, text in sections(r"^hb_(\w+):", assembly).items()
    ]


def code_object_version(code_object: bytes) -> int:
    """The ABI version in its ELF header counts from 0, which is version 2."""
    return code_object[8] + 2
