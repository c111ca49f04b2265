"""The counts as Markdown, for the docs."""

from tools.gpu_kernels.counts import Kernel

LOOP_HEADINGS = [
    "Kernel",
    "Matrix instructions",
    "Others for 16 cycles",
    "FLOPs a byte",
    "Draining waits",
    "KiB in flight",
    "Thin reads",
    "Registers",
    "Spills",
]

ABOUT_LOADERS = """\
* Other waves load for it, in a loop with the instructions of the last column. Draining waits are
those of both loops. The size of a bulk copy is no part of its instruction, so FLOPs a byte follow
from the tile in the name. The KiB are those of a full ring, for each wave that multiplies."""


def table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def figure(value: float | None, digits: int = 0) -> str:
    return "" if value is None else f"{value:.{digits}f}"


def main_loops(kernels: list[Kernel]) -> str:
    has_loaders = any(kernel.loop and kernel.loop.loader_instructions for kernel in kernels)
    rows = []
    for kernel in sorted(kernels, key=lambda kernel: kernel.name):
        if loop := kernel.loop:
            cells = [
                f"`{kernel.name}`" + (" *" if loop.loader_instructions else ""),
                figure(loop.matrix_instructions),
                figure(loop.others, 1),
                figure(loop.flops_a_byte),
                figure(loop.drains),
                figure(loop.kib_in_flight, 1),
                figure(loop.thin_reads),
                figure(kernel.registers),
                "yes" if kernel.spills else "no",
            ]
            rows.append([*cells, figure(loop.loader_instructions)] if has_loaders else cells)
    if has_loaders:
        return table([*LOOP_HEADINGS, "Loading loop"], rows) + "\n\n\\" + ABOUT_LOADERS
    return table(LOOP_HEADINGS, rows)


def usage_of(kernel: Kernel) -> str:
    if kernel.shared_bytes is None:
        return str(kernel.registers)
    return f"{kernel.registers} / {kernel.shared_bytes / 1024:.0f} / {kernel.resident_waves}"


def usage(chips: dict[str, list[Kernel]]) -> str:
    cells = [{kernel.name: usage_of(kernel) for kernel in kernels} for kernels in chips.values()]
    names = dict.fromkeys(name for column in cells for name in column)
    rows = [[f"`{name}`", *(column.get(name, "") for column in cells)] for name in names]
    return table(["Kernel", *chips], rows)
