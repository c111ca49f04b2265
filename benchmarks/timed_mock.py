"""An OpenAI-compatible server with no model, whose timing is known beforehand."""

import argparse
import asyncio
import json
import resource
from dataclasses import dataclass
from typing import Any, cast

STREAM_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"
CHUNK = b'data: {"choices": [{"index": 0, "text": " word", "finish_reason": null}]}\n\n'
DONE = b"data: [DONE]\n\n"


@dataclass
class Mock:
    ttft: float
    tpot: float
    tokens_a_chunk: int
    one_prompt_at_a_time: bool

    reader_free_at: float = 0
    streams: int = 0
    most_streams: int = 0


class Connection(asyncio.Protocol):
    def __init__(self, mock: Mock) -> None:
        self.mock = mock
        self.loop = asyncio.get_running_loop()
        self.received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, whole_head, body = self.received.partition(b"\r\n\r\n")
        if whole_head and head.startswith(b"GET"):
            self.describe()
        elif whole_head:
            length = head.lower().partition(b"content-length:")[2].split()[0]
            if len(body) == int(length):
                self.begin(json.loads(body))

    def describe(self) -> None:
        """One answer serves for /health and /v1/models."""
        state = {"status": "ok", "data": [{"id": "mock"}], "streams": self.mock.most_streams}
        self.transport.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
        self.transport.write(json.dumps(state).encode())
        self.transport.close()

    def begin(self, request: dict[str, Any]) -> None:
        mock = self.mock
        mock.streams += 1
        mock.most_streams = max(mock.most_streams, mock.streams)

        self.tokens = request["max_tokens"]
        self.ending = DONE
        if request.get("stream_options", {}).get("include_usage"):
            usage = {"prompt_tokens": len(request["prompt"]), "completion_tokens": self.tokens}
            chunk = json.dumps({"choices": [], "usage": usage})
            self.ending = f"data: {chunk}\n\n".encode() + DONE
        self.first_token_at = max(self.loop.time(), mock.reader_free_at) + mock.ttft
        if mock.one_prompt_at_a_time:
            mock.reader_free_at = self.first_token_at
        self.transport.write(STREAM_HEAD)
        self.loop.call_at(self.first_token_at, self.send_up_to, 1)

    def send_up_to(self, token: int) -> None:
        if token < self.tokens:
            self.transport.write(CHUNK)
            token = min(token + self.mock.tokens_a_chunk, self.tokens)
            due = self.first_token_at + (token - 1) * self.mock.tpot
            self.loop.call_at(due, self.send_up_to, token)
            return
        self.transport.write(CHUNK + self.ending)
        self.transport.close()
        self.mock.streams -= 1


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--ttft", type=float, required=True, help="in seconds")
    parser.add_argument("--tpot", type=float, required=True, help="in seconds")
    parser.add_argument("--tokens-a-chunk", type=int, default=1)
    parser.add_argument("--one-prompt-at-a-time", action="store_true")
    flags = parser.parse_args()

    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    mock = Mock(flags.ttft, flags.tpot, flags.tokens_a_chunk, flags.one_prompt_at_a_time)
    server = await asyncio.get_running_loop().create_server(
        lambda: Connection(mock), flags.host, flags.port, backlog=4096
    )
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
