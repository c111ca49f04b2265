"""What speculation gains and costs, through the HTTP server.

python -m benchmarks.speculation trained | copying | useless SLICE_WITH_MTP
"""

import argparse
import functools
import json
import statistics
import time
from pathlib import Path

from .servers import HUB_MODEL, Json, Server, halfbyte, in_turn, ratio_cell

TRAINED_MODEL = Path(__file__).resolve().parents[1] / "models" / "tiny-glm"
ANSWER_FORMAT = "\nEnd your answer with #### and the number."
OFF = ("--speculative-algorithm", "none")

PASSAGE = """The ferry leaves the north pier at seven each morning and crosses the sound in forty \
minutes. Passengers with bicycles board first, by the ramp at the stern. Tickets are sold at the \
kiosk until five minutes before departure, and afterwards on deck for a small extra charge. In \
winter the last crossing is at four, because the channel is not lit. When the wind passes thirty \
knots the ferry stays in port, and a notice is posted at the kiosk and at the library."""

CODE = '''def summarize(orders):
    """Returns the number of orders, their total and the largest."""
    count = 0
    total = 0.0
    largest = None
    for order in orders:
        if order["status"] == "cancelled":
            continue
        count += 1
        total += order["price"] * order["quantity"]
        if largest is None or order["price"] > largest["price"]:
            largest = order
    return {"count": count, "total": round(total, 2), "largest": largest}
'''

PROMPTS = {
    "Copying a passage": f"Notice:\n{PASSAGE}\n\nThe same notice, word for word:\nThe ferry",
    "Editing code": f"{CODE}\n# The same, with `orders` renamed to `sales`:\ndef summarize(sales):",
    "Writing freely": "A short history of the bicycle\n\nThe",
}


def generate(server: Server, text: str, **sampling: object) -> Json:
    return server.ask("/generate", dict(text=text, sampling_params=sampling))


def trained() -> None:
    """Accept length at depth 5, over held-out problems. The second pass finds them in the cache."""
    lines = (TRAINED_MODEL / "problems.jsonl").read_text().splitlines()
    questions = [json.loads(line)["question"] + ANSWER_FORMAT for line in lines]
    print("| Temperature | Cached tokens | Tokens a step |\n|---|---|---|")
    for temperature in (0, 1, 2):
        with halfbyte(TRAINED_MODEL, "--speculative-num-steps", 5, "--threads", 1) as server:
            chats = ([dict(role="user", content=question)] for question in questions)
            prompts = [server.ask("/apply-template", dict(messages=c))["prompt"] for c in chats]
            for _ in range(2):
                reports = [
                    generate(server, text, temperature=temperature, top_p=1, seed=seed)["meta_info"]
                    for seed, text in enumerate(prompts)
                ]
                cached, tokens, steps = (
                    sum(report[key] for report in reports)
                    for key in ("cached_tokens", "completion_tokens", "spec_verify_ct")
                )
                print(f"| {temperature} | {cached} | {(tokens - len(reports)) / steps:.3f} |")


def decode_rate(server: Server, text: str, tokens: int, texts: set[str]) -> float:
    def seconds(count: int) -> float:
        start = time.perf_counter()
        answer = generate(server, text, max_new_tokens=count, temperature=0, ignore_eos=True)
        texts.update([answer["text"]] if count > 1 else [])
        return time.perf_counter() - start

    seconds(1)  # Both requests that follow then find the prompt in the cache.
    return tokens / (seconds(1 + tokens) - seconds(1))


def compare(name: str, on: Server, off: Server, text: str, tokens: int, rounds: int) -> None:
    texts: set[str] = set()
    measures = [functools.partial(decode_rate, side, text, tokens, texts) for side in (on, off)]
    in_turn(measures, 1)
    fast, plain = in_turn(measures, rounds)
    if len(texts) != 1:
        raise SystemExit(f"speculation changed the text: {texts}")
    rates = " | ".join(f"{statistics.median(side):.1f}" for side in (fast, plain))
    print(f"| {name} | {rates} | {ratio_cell(fast, plain)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["trained", "copying", "useless"])
    parser.add_argument("slice", nargs="?", help="for useless: from `halfbyte synth --mtp`")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    if arguments.what == "trained":
        trained()
        return
    if arguments.what == "useless" and not arguments.slice:
        parser.error("useless needs the folder of a slice")

    model = arguments.slice or HUB_MODEL
    method = "NGRAM" if arguments.what == "copying" else "EAGLE"
    print("| Tokens/s | Speculating | Plain | Ratio (range) |\n|---|---|---|---|")
    with halfbyte(model, "--speculative-algorithm", method) as on, halfbyte(model, *OFF) as off:
        if arguments.what == "useless":
            compare("A random MTP layer", on, off, "Hello", 32, arguments.rounds)
        for name, text in PROMPTS.items() if arguments.what == "copying" else ():
            compare(name, on, off, text, 96, arguments.rounds)


if __name__ == "__main__":
    main()
