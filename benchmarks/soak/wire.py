"""An HTTP client plain enough to leave, stall and send nonsense."""

import asyncio
import contextlib
import json
import socket
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass

from ..servers import Json

SMALL_WINDOW = 4096
PIECE_BYTES = 1 << 20
ERROR_BYTES = 4096


@dataclass(frozen=True)
class Answer:
    status: int
    head: str
    body: bytes

    @property
    def error(self) -> str:
        """Of a refusal, or of the event that broke off a stream. Empty if there is none."""
        _, start, rest = self.body[-ERROR_BYTES:].rpartition(b'"error":{')
        return (start + rest).partition(b"\n")[0].decode(errors="replace") if start else ""


@dataclass(frozen=True)
class Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def ask(self, request: bytes) -> Answer:
        self.writer.write(request)
        return await self.answer()

    async def answer(self, keep: int = sys.maxsize) -> Answer:
        """Keeps so many bytes of the body's end.

        Raises EOFError or ConnectionError if the server closes first.
        """
        head = (await self.reader.readuntil(b"\r\n\r\n")).decode()
        body = bytearray()

        async def read(size: int) -> None:
            for start in range(0, size, PIECE_BYTES):
                body.extend(await self.reader.readexactly(min(PIECE_BYTES, size - start)))
                del body[:-keep]

        if length := head.partition("Content-Length: ")[2]:
            await read(int(length.split()[0]))
        else:
            while size := int(await self.reader.readuntil(b"\r\n"), 16):
                await read(size)
                await self.reader.readexactly(2)
            await self.reader.readexactly(2)
        return Answer(int(head.split()[1]), head, bytes(body))


@contextlib.asynccontextmanager
async def connect(port: int, small_window: bool = False) -> AsyncIterator[Connection]:
    with socket.socket() as plain:
        plain.setblocking(False)
        if small_window:
            plain.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SMALL_WINDOW)
        await asyncio.get_running_loop().sock_connect(plain, ("127.0.0.1", port))
        reader, writer = await asyncio.open_connection(sock=plain.dup())
    try:
        yield Connection(reader, writer)
    finally:
        writer.transport.abort()


def post(path: str, body: Json | bytes, key: str = "", headers: str = "") -> bytes:
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nx-api-key: {key}\r\n{headers}Content-Length: {len(data)}"
    return f"{head}\r\n\r\n".encode() + data


def get(path: str, key: str = "") -> bytes:
    return f"GET {path} HTTP/1.1\r\nx-api-key: {key}\r\n\r\n".encode()


async def ask(port: int, request: bytes) -> Answer:
    async with connect(port) as connection:
        return await connection.ask(request)
