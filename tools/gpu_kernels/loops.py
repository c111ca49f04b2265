"""Finds the loops in any chip's machine code."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Instruction:
    name: str
    operands: str = ""
    target: int | None = None  # where it may jump, as an index into the kernel's code
    goes_on: bool = True  # whether the next one can follow it
    flops: int = 0  # of a matrix instruction, for one wave
    cycles: float = 0  # for which that keeps its matrix unit busy
    control: int = 0  # NVIDIA's bits for scheduling


Code = list[Instruction]


def successors(code: Code, index: int) -> list[int]:
    one = code[index]
    following = [index + 1] if one.goes_on else []
    if one.target is not None:
        following.append(one.target)
    return [place for place in following if place < len(code)]


def back_edges(code: Code) -> Iterator[tuple[int, int]]:
    """Steps to an instruction on the path from the start. Not every jump backwards is one."""
    path = {0: iter(successors(code, 0))}
    seen = {0}
    while path:
        last = next(reversed(path))
        following = next(path[last], None)
        if following is None:
            path.popitem()
        elif following in path:
            yield last, following
        elif following not in seen:
            seen.add(following)
            path[following] = iter(successors(code, following))


def reached(starts: list[int], edges: dict[int, list[int]], stop: int) -> set[int]:
    found = {stop}
    waiting = list(starts)
    while waiting:
        index = waiting.pop()
        if index not in found:
            found.add(index)
            waiting += edges[index]
    return found


def loops_of(code: Code) -> list[set[int]]:
    """For each loop, the indices of its instructions, those of inner loops included."""
    forwards = {index: successors(code, index) for index in range(len(code))}
    backwards = defaultdict(list)
    for index, following in forwards.items():
        for place in following:
            backwards[place].append(index)

    tails = defaultdict(list)
    for tail, head in back_edges(code):
        tails[head].append(tail)
    return [
        reached(ends, backwards, head) & reached(forwards[head], forwards, head)
        for head, ends in sorted(tails.items())
    ]


def innermost(loops: list[set[int]]) -> list[set[int]]:
    return [loop for loop in loops if not any(other < loop for other in loops)]


def instructions(code: Code, loop: set[int]) -> Code:
    return [code[index] for index in sorted(loop)]


def main_loops(code: Code, loads: Callable[[Instruction], int]) -> tuple[Code, Code]:
    """The main loop, and the loop that feeds it. Both are empty if no loop multiplies.

    Of the innermost loops that multiply, the main one does the most. If it loads nothing itself, as
    when it goes over the rows that share some keys, the nearest around it that does feeds it.
    """
    products = {index for index, one in enumerate(code) if one.flops}
    multiplying = [loop for loop in loops_of(code) if loop & products] if products else []
    if not multiplying:
        return [], []
    main = max(innermost(multiplying), key=lambda loop: sum(code[index].flops for index in loop))
    around = (loop for loop in multiplying if loop >= main and any(loads(code[i]) for i in loop))
    return instructions(code, main), instructions(code, min(around, key=len, default=main))
