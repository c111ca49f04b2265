"""Ways to time a server. Each gives tokens a second."""

import functools
import random
from collections.abc import Callable

from .servers import Server

Measure = Callable[[Server], float]


def random_prompt(tokens: int) -> list[int]:
    return [random.randrange(300, 8000) for _ in range(tokens)]


def prefill(tokens: int) -> Measure:
    return lambda server: tokens / server.seconds_for([random_prompt(tokens)], 1)


def decode(tokens: int, streams: int = 1) -> Measure:
    """The time that more tokens add to requests for one."""

    def measure(server: Server) -> float:
        first, more = (
            server.seconds_for([random_prompt(4) for _ in range(streams)], count)
            for count in (1, 1 + tokens)
        )
        return streams * tokens / (more - first)

    return measure


def decode_at_depth(depth: int, tokens: int) -> Measure:
    """Each server reads the prompt once, and then has it in its cache."""
    prompt = [random_prompt(depth)]
    read_once = functools.cache(lambda server: server.seconds_for(prompt, 1))

    def measure(server: Server) -> float:
        read_once(server)
        return tokens / (server.seconds_for(prompt, 1 + tokens) - server.seconds_for(prompt, 1))

    return measure
