"""Many requests on loopback, from a client that costs less than the server does."""

import asyncio
import re
from collections import Counter

from tests.service.server import KEY


def request(path, body, media_type="application/json"):
    head = f"POST {path} HTTP/1.1\r\nAuthorization: Bearer {KEY}\r\nContent-Type: {media_type}\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def hammer(server, message, clients, more):
    """Each client sends the message again while `more()`. Counts the answers by their status and body."""
    answers = Counter()

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", server.base_url.port)
        while more():
            writer.write(message)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            answers[int(head[9:12]), body] += 1
            if head[9:12] == b"503":
                assert b"retry-after" in head
                await asyncio.sleep(1)
        writer.close()

    async def everyone():
        await asyncio.gather(*(client() for _ in range(clients)))

    asyncio.run(everyone())
    return answers
