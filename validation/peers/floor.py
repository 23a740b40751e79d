"""The least CPU that a client can spend on a token: wait, read once, and drop the bytes."""

import json
import os
import select
import socket
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

from loopback import Server
from process import Failed


def bare_token_us(server: Server, streams: int, tokens: int) -> float:
    address = urlsplit(server.url)
    body = json.dumps({"prompt": "the", "stream": True, "max_tokens": tokens})
    head = f"POST /v1/completions HTTP/1.1\r\nHost: {address.netloc}\r\nConnection: close\r\n"
    with ExitStack() as stack:
        poll = stack.enter_context(select.epoll())
        for _ in range(streams):
            stream = stack.enter_context(
                socket.create_connection((address.hostname, address.port or 0))
            )
            stream.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            poll.register(stream, select.EPOLLIN)
        began = time.process_time()
        while streams:
            for descriptor, _ in poll.poll():
                if not os.read(descriptor, 4096):
                    poll.unregister(descriptor)
                    streams -= 1
        cpu = time.process_time() - began
    if not (sent := server.get("counts")["tokens"]):
        raise Failed("the server sent the bare reader no token")
    return 1e6 * cpu / int(sent)
