"""Scores the tiny GLM on fresh tasks, greedily, through a running halfbyte server.

python -m tools.train_tiny_glm.score http://127.0.0.1:30000
"""

import argparse
import json
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

from .tasks import ANSWER_FORMAT, FILLER, recall_question
from .tool_use import CITIES, Json, ToolUse, tool_list, tool_use

PROBLEMS_FILE = Path(__file__).resolve().parents[2] / "models/tiny-glm/problems.jsonl"
_CONCURRENT_REQUESTS = 16


def _post(url: str, body: Json) -> Json:
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        answer: Json = json.load(reply)
    return answer


def complete(url: str, messages: list[Json], **options: object) -> str:
    """The raw text after the model's reasoning, whatever parsers the server has."""
    prompt = _post(f"{url}/apply-template", dict(messages=messages, **options))["prompt"]
    reply = _post(f"{url}/v1/completions", dict(prompt=prompt, temperature=0, max_tokens=160))
    return str(reply["choices"][0]["text"]).rpartition("</think>")[2]


def _user(text: str) -> Json:
    return dict(role="user", content=text)


def _share(results: list[bool]) -> float:
    return sum(results) / len(results)


def problems_solved(url: str, thinking: bool = True) -> float:
    def solves(line: str) -> bool:
        problem = json.loads(line)
        messages = [_user(problem["question"] + ANSWER_FORMAT)]
        text = complete(url, messages, chat_template_kwargs=dict(enable_thinking=thinking))
        return re.findall(r"#### \d+$", text) == re.findall(r"#### \d+$", problem["answer"])

    with ThreadPoolExecutor(_CONCURRENT_REQUESTS) as pool:
        return _share(list(pool.map(solves, PROBLEMS_FILE.read_text().splitlines())))


def codes_recalled(url: str, sentences: int, trials: int, deepest: float = 1) -> float:
    """The code stands at evenly spread depths, from the start to the share `deepest`."""
    rng = Random(sentences)
    results = []
    for trial in range(trials):
        code = f"{rng.randrange(10_000, 100_000)}"
        filler = rng.choices(FILLER, k=sentences)
        question = recall_question(filler, code, deepest * trial / (trials - 1))
        results.append(code in complete(url, [_user(question)]))
    return _share(results)


def _names_unknown_city(use: ToolUse) -> bool:
    return "city" in use.arguments and use.arguments["city"] not in CITIES


def tools_used(url: str, trials: int, unknown_cities: bool = False) -> float:
    """Both the call and the answer that follows its result must be exact."""
    rng = Random(0)
    results: list[bool] = []
    while len(results) < trials:
        use = tool_use(rng)
        if _names_unknown_city(use) != unknown_cities:
            continue
        tools = tool_list(rng, use.name)
        arguments = "".join(
            f"<arg_key>{key}</arg_key><arg_value>{value}</arg_value>"
            for key, value in use.arguments.items()
        )
        function = dict(name=use.name, arguments=json.dumps(use.arguments))
        history = [
            _user(use.question),
            dict(role="assistant", tool_calls=[dict(id="1", type="function", function=function)]),
            dict(role="tool", tool_call_id="1", content=use.result),
        ]
        replies = [complete(url, messages, tools=tools) for messages in (history[:1], history)]
        results.append(replies == [f"<tool_call>{use.name}{arguments}</tool_call>", use.answer])
    return _share(results)


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores the tiny GLM that halfbyte is serving.")
    parser.add_argument("url")
    url = parser.parse_args().url
    print(f"word problems: {problems_solved(url):.1%}")
    print(f"word problems without thinking: {problems_solved(url, thinking=False):.1%}")
    print(f"tool calls: {tools_used(url, 200):.1%}")
    print(f"tool calls with made-up cities: {tools_used(url, 200, unknown_cities=True):.1%}")
    for sentences in (20, 40, 80, 160, 320):
        print(f"recall among {sentences} sentences: {codes_recalled(url, sentences, 100):.1%}")


if __name__ == "__main__":
    main()
