"""The time to parse, render and tokenize an agent's history of 140,000 tokens, on each API.

python3 -m benchmarks.long_request

The server's context is short, so it refuses each request as soon as it has the tokens, and says how
many there are. The time is the client's, from connecting to that refusal.
"""

import argparse
import json
import re
import statistics
import sysconfig
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from .servers import HUB_MODEL, Json, Server, halfbyte

TEMPLATE = Path(__file__).resolve().parents[1] / "models/tiny-glm/chat_template.jinja"
TASK = dict(role="user", content="Find the slow function and mend it.")
RESULT_CHARACTERS = 1500
SCHEMA = dict(
    type="object",
    properties={key: dict(type="string", description=f"The {key}.") for key in ("path", "pattern")},
)
TOOLS = [dict(name=f"tool_{n}", description="Reads a part of a file. " * 20) for n in range(30)]


@dataclass(frozen=True)
class Turn:
    id: str
    reasoning: str
    arguments: Json
    result: str


def history(turns: int) -> list[Turn]:
    """An agent reads Python's own library, a piece at a time."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    code = "".join(file.read_text(errors="replace") for file in files)
    return [
        Turn(
            id=f"call_{n}",
            reasoning=f"Part {n} may hold the cause, so I read it before I change anything.",
            arguments=dict(path=f"lib/part_{n}.py", pattern="def "),
            result=code[n * RESULT_CHARACTERS : (n + 1) * RESULT_CHARACTERS],
        )
        for n in range(turns)
    ]


def as_chat(turns: list[Turn]) -> Json:
    messages: list[Json] = [TASK]
    for turn in turns:
        function = dict(name="tool_0", arguments=json.dumps(turn.arguments))
        calls = [dict(id=turn.id, type="function", function=function)]
        messages.append(dict(role="assistant", reasoning_content=turn.reasoning, tool_calls=calls))
        messages.append(dict(role="tool", tool_call_id=turn.id, content=turn.result))
    tools = [dict(type="function", function=dict(tool, parameters=SCHEMA)) for tool in TOOLS]
    return dict(messages=messages, tools=tools)


def as_messages(turns: list[Turn]) -> Json:
    messages: list[Json] = [TASK]
    for turn in turns:
        call = dict(type="tool_use", id=turn.id, name="tool_0", input=turn.arguments)
        result = dict(type="tool_result", tool_use_id=turn.id, content=turn.result)
        thinking = dict(type="thinking", thinking=turn.reasoning)
        messages.append(dict(role="assistant", content=[thinking, call]))
        messages.append(dict(role="user", content=[result]))
    tools = [dict(tool, input_schema=SCHEMA) for tool in TOOLS]
    return dict(messages=messages, tools=tools, max_tokens=1, thinking=dict(type="adaptive"))


def as_responses(turns: list[Turn]) -> Json:
    items: list[Json] = [TASK]
    for turn in turns:
        reasoning = [dict(type="reasoning_text", text=turn.reasoning)]
        arguments = json.dumps(turn.arguments)
        items += [
            dict(type="reasoning", content=reasoning),
            dict(type="function_call", call_id=turn.id, name="tool_0", arguments=arguments),
            dict(type="function_call_output", call_id=turn.id, output=turn.result),
        ]
    return dict(input=items, tools=[dict(t, type="function", parameters=SCHEMA) for t in TOOLS])


def measure(server: Server, path: str, body: bytes) -> tuple[int, float]:
    """The prompt's tokens, and the milliseconds."""
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    start = time.perf_counter()
    try:
        answer = without_proxy.open(server.url + path, body).read().decode()
    except urllib.error.HTTPError as refusal:
        answer = refusal.read().decode()
    milliseconds = 1000 * (time.perf_counter() - start)

    count = re.search(r"prompt (?:has|is too long:) (\d+)", answer)
    if count is None:
        raise SystemExit(f"{path} did not count the prompt: {answer[:500]}")
    return int(count[1]), milliseconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model-path", default=HUB_MODEL, help="for its tokenizer")
    parser.add_argument("--chat-template", default=TEMPLATE)
    parser.add_argument("--tokens", type=int, nargs="+", default=[140_000, 560_000])
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()

    apis = {"chat/completions": as_chat, "messages": as_messages, "responses": as_responses}
    flags = ("--chat-template", options.chat_template, "--context-length", 64, "--threads", 1)
    with halfbyte(options.model_path, *flags) as server:

        def tokens_of(turns: int) -> int:
            return int(server.ask("/tokenize", as_chat(history(turns)))["count"])

        print("| Route | Tokens | Body, kB | Median, ms | Slowest, ms |\n|---|---|---|---|---|")
        for wanted in options.tokens:
            turns = 100
            while (tokens := tokens_of(turns)) < wanted:
                turns = turns * wanted // tokens + 1
            for route, convert in apis.items():
                body = json.dumps(convert(history(turns))).encode()
                runs = [measure(server, f"/v1/{route}", body) for _ in range(options.rounds)]
                times = [milliseconds for _, milliseconds in runs]
                print(
                    f"| `/v1/{route}` | {runs[0][0]:,} | {len(body) // 1000:,} "
                    f"| {statistics.median(times):.0f} | {max(times):.0f} |"
                )


if __name__ == "__main__":
    main()
