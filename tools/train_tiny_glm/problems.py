"""Arithmetic word problems. Run as a module, it prints held-out ones in GSM8K's JSONL form.

python -m tools.train_tiny_glm.problems --count 1000 --seed 1 > problems.jsonl
"""

import argparse
import json
import zlib
from dataclasses import dataclass
from random import Random

LARGEST = 99
_HELD_OUT_ONE_IN = 16

_PEOPLE = {
    "She": ["Ana", "Mia", "Eva", "Zoe", "Ida", "Lena", "Sara", "Nora"],
    "He": ["Tom", "Ben", "Sam", "Leo", "Max", "Omar", "Ivan", "Ken"],
}
_THINGS = ["apples", "pens", "books", "coins", "cards", "eggs", "shells", "stamps", "cups", "hats"]
_HOLDERS = ["boxes", "bags", "crates"]
_VERBS = {
    "+": ["buys", "finds", "gets", "wins"],
    "-": ["sells", "loses", "drops", "donates"],
    "*": ["multiplies"],
    "/": ["splits"],
}


@dataclass(frozen=True)
class Step:
    left: int
    sign: str
    right: int
    result: int

    def __str__(self) -> str:
        return f"{self.left} {self.sign} {self.right} = {self.result}"


@dataclass(frozen=True)
class Problem:
    question: str
    reasoning: str
    conclusion: str


def _draw_step(rng: Random, value: int, signs: str) -> Step | None:
    sign = rng.choice(signs)
    if sign == "+" and value <= LARGEST - 2:
        right = rng.randint(2, LARGEST - value)
        return Step(value, sign, right, value + right)
    if sign == "-" and value >= 4:
        right = rng.randint(2, value - 2)
        return Step(value, sign, right, value - right)
    if sign == "*" and value * 2 <= LARGEST:
        right = rng.randint(2, min(9, LARGEST // value))
        return Step(value, sign, right, value * right)
    if sign == "/" and (divisors := [n for n in range(2, min(10, value)) if value % n == 0]):
        right = rng.choice(divisors)
        return Step(value, sign, right, value // right)
    return None


def _is_held_out(steps: list[Step]) -> bool:
    """Decided by the numbers alone, so that training sees no held-out problem in other words."""
    return len(steps) > 1 and zlib.crc32(str(steps).encode()) % _HELD_OUT_ONE_IN == 0


def _draw_steps(rng: Random, count: int, later_signs: str, held_out: bool) -> list[Step]:
    while True:
        signs = rng.choice(["+-", "+-", "+-/", "*"])
        value = rng.randint(2, 12 if signs == "*" else LARGEST)
        steps: list[Step] = []
        while len(steps) < count:
            if step := _draw_step(rng, value, signs):
                steps.append(step)
                value, signs = step.result, later_signs
        if _is_held_out(steps) == held_out:
            return steps


def _draw_verbs(rng: Random, steps: list[Step]) -> list[str]:
    unused = {sign: rng.sample(verbs, len(verbs)) for sign, verbs in _VERBS.items()}
    return [(unused[step.sign] or list(_VERBS[step.sign])).pop() for step in steps]


def _tell(rng: Random, step: Step, verb: str, things: str) -> tuple[str, str]:
    """What happens, in the question's words and in the reasoning's."""
    if step.sign == "+":
        tail = rng.choice([" more", f" more {things}", f" {things}"])
        return f"{verb} {step.right}{tail}", f"{verb} more"
    if step.sign == "-":
        tail = rng.choice(["", " of them", f" {things}"])
        return f"{verb} {step.right}{tail}", f"{verb} some"
    if step.sign == "*":
        return f"{verb} them by {step.right}", f"{verb} them"
    return f"{verb} them into {step.right} equal piles and keeps one", f"{verb} them"


def word_problem(rng: Random, step_count: int, held_out: bool = False) -> Problem:
    steps = _draw_steps(rng, step_count, "+++---*/", held_out)
    answer = steps[-1].result
    pronoun = rng.choice(list(_PEOPLE))
    name, things = rng.choice(_PEOPLE[pronoun]), rng.choice(_THINGS)

    if steps[0].sign == "*":
        first = steps.pop(0)
        holders = rng.choice(_HOLDERS)
        question = [f"{name} has {first.left} {holders} with {first.right} {things} each."]
        reasoning = [f"{name} starts with {first}."]
    else:
        question = [f"{name} {rng.choice(['has', 'has', 'owns'])} {steps[0].left} {things}."]
        reasoning = [f"{name} starts with {steps[0].left}."]

    for step, verb in zip(steps, _draw_verbs(rng, steps), strict=True):
        subject = rng.choice([name, pronoun, f"Then {pronoun.lower()}"])
        event, summary = _tell(rng, step, verb, things)
        question.append(f"{subject} {event}.")
        reasoning.append(f"Then {name} {summary}: {step}.")

    who = rng.choice([name, pronoun.lower()])
    ending = rng.choice([f"does {who} have now", f"does {who} have", "are there now"])
    question.append(f"How many {things} {ending}?")
    conclusion = f"{name} has {answer} {things}.\n#### {answer}"
    return Problem(" ".join(question), " ".join(reasoning), conclusion)


def bare_sum(rng: Random, step_count: int) -> Problem:
    """Arithmetic with no story, which teaches it in fewer tokens."""
    steps = _draw_steps(rng, step_count, "+-", held_out=False)
    terms = "".join(f" {step.sign} {step.right}" for step in steps)
    reasoning = " ".join(f"{step}." for step in steps)
    return Problem(f"What is {steps[0].left}{terms}?", reasoning, f"#### {steps[-1].result}")


def held_out_lines(count: int, seed: int) -> str:
    rng = Random(seed)
    answers: dict[str, str] = {}
    while len(answers) < count:
        problem = word_problem(rng, rng.randint(2, 4), held_out=True)
        answers[problem.question] = f"{problem.reasoning} {problem.conclusion}"
    return "".join(json.dumps(dict(question=q, answer=a)) + "\n" for q, a in answers.items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Prints word problems that training never draws.")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(held_out_lines(arguments.count, arguments.seed), end="")
