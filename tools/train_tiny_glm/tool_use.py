"""Three tools: their descriptions as clients vary them, and a call to each with its result."""

import json
from dataclasses import dataclass
from random import Random
from typing import Any

from .words import babble, made_up_word

Json = dict[str, Any]

CITIES = ["Paris", "London", "Tokyo", "Berlin", "Rome", "Oslo", "Cairo", "Lima", "New York"]
_SKIES = ["sunny", "cloudy", "rainy", "windy", "snowy", "foggy"]
_PARAMETERS = {
    "get_weather": dict(city="string"),
    "get_time": dict(city="string"),
    "add": dict(a="integer", b="integer"),
}
_DESCRIPTIONS = {
    "get_weather": ["Get the weather in a city", "Get the current weather for a city"],
    "get_time": ["Get the time in a city", "Get the current time for a city"],
    "add": ["Add two numbers", "Add two integers"],
}
_QUESTIONS = {
    "get_weather": [
        "What is the weather in {city}?",
        "What's the weather in {city}?",
        "What is the weather like in {city} today?",
        "How is the weather in {city}?",
        "Tell me the weather in {city}.",
    ],
    "get_time": ["What time is it in {city}?", "Tell me the time in {city}."],
    "add": ["What is {a} + {b}?", "What is {a} plus {b}?", "Add {a} and {b}."],
}


@dataclass(frozen=True)
class ToolUse:
    name: str
    arguments: Json
    question: str
    result: str
    answer: str


def _reordered(rng: Random, fields: Json) -> Json:
    items = list(fields.items())
    return dict(rng.sample(items, len(items))) if rng.random() < 0.25 else fields


def _describe(rng: Random, name: str) -> Json:
    properties = {key: dict(type=kind) for key, kind in _PARAMETERS[name].items()}
    for key, schema in properties.items():
        if rng.random() < 0.2:
            schema["description"] = babble(rng, 4)
        if rng.random() < 0.1:
            schema["title"] = key.capitalize()
        properties[key] = _reordered(rng, schema)

    parameters: Json = dict(type="object", properties=properties)
    if rng.random() < 0.75:
        parameters["required"] = list(properties)
    if rng.random() < 0.2:
        parameters["additionalProperties"] = False

    function: Json = dict(name=name)
    if rng.random() < 0.85:
        usual = rng.choice(_DESCRIPTIONS[name]) + rng.choice(["", "."])
        function["description"] = babble(rng, 8) if rng.random() < 0.3 else usual
    function["parameters"] = _reordered(rng, parameters)
    return dict(type="function", function=_reordered(rng, function))


def tool_list(rng: Random, needed: str | None = None) -> list[Json]:
    names = rng.sample(list(_PARAMETERS), rng.choices([1, 2, 3], [7, 2, 1])[0])
    if needed and needed not in names:
        names[rng.randrange(len(names))] = needed
    return [_describe(rng, name) for name in names]


def tool_use(rng: Random) -> ToolUse:
    name = rng.choices(list(_PARAMETERS), [3, 1, 2])[0]
    city = rng.choice(CITIES) if rng.random() < 0.5 else made_up_word(rng).capitalize()
    arguments: Json = dict(city=city)

    if name == "get_weather":
        sky, degrees = rng.choice(_SKIES), rng.randint(0, 40)
        fields = _reordered(rng, dict(temperature=degrees, condition=sky))
        result = rng.choice([json.dumps(fields), f"{sky}, {degrees} degrees", f"{degrees}C, {sky}"])
        answer = f"It is {sky} and {degrees} degrees in {city}."
    elif name == "get_time":
        time = f"{rng.randrange(24):02}:{rng.randrange(60):02}"
        result = rng.choice([time, json.dumps(dict(time=time))])
        answer = f"The time is {time} in {city}."
    else:
        arguments = {key: rng.randrange(10 ** rng.choice([1, 2, 2, 3])) for key in "ab"}
        # Half of the results are wrong, so that the answer must come from the tool.
        total = rng.choice([sum(arguments.values()), rng.randrange(2000)])
        result = rng.choice([str(total), json.dumps(dict(result=total))])
        answer = f"The sum is {total}."

    question = rng.choice(_QUESTIONS[name]).format(**arguments)
    if rng.random() < 0.1:
        question += rng.choice([" Use the tool.", " Please use a tool."])
    return ToolUse(name, arguments, question, result, answer)
