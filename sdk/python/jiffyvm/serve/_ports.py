"""Passes HTTP and WebSockets on to a port of the guest's. Reads guest-controlled bytes.

It needs no network in the guest. h11 and websockets, both in Python, read what the guest answers.
"""

import asyncio
import contextlib
import urllib.parse
from collections.abc import AsyncIterator, Awaitable
from typing import Any

import h11
from starlette.types import Receive, Scope, Send
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.http11 import Response
from websockets.protocol import State
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from .._process import AsyncProcess
from ..errors import GuestError
from ._box import Box
from ._fields import LARGE, too_large
from ._refusals import Refusal

# These are about one connection, or are meant for this server.
_NOT_PASSED = {
    *(
        b"connection",
        b"keep-alive",
        b"te",
        b"trailer",
        b"upgrade",
        b"expect",
        b"proxy-authorization",
    ),
    *(b"e2b-sandbox-id", b"e2b-sandbox-port", b"e2b-traffic-access-token"),
}
_NO_CODE, _BROKEN = 1005, 1006  # of a WebSocket's end; neither can be sent

Headers = list[tuple[bytes, bytes]]


def _target(scope: Scope) -> bytes:
    target: bytes = scope["raw_path"] + (
        b"?" + scope["query_string"] if scope["query_string"] else b""
    )
    return target


def _headers(scope: Scope, box: Box, port: int) -> Headers:
    headers = [(name, value) for name, value in scope["headers"] if name not in _NOT_PASSED]
    if mask := box.record.network.get("maskRequestHost"):
        headers = [(name, value) for name, value in headers if name != b"host"]
        headers.append((b"host", mask.replace("${PORT}", str(port)).encode()))
    return headers


async def _received(connection: AsyncProcess, port: int) -> AsyncIterator[bytes]:
    """It ends with no bytes."""
    try:
        async for output in connection:
            yield output.data
    except GuestError as error:
        if error.errno:
            raise Refusal(502, f"The sandbox is running but port is not open: {port}") from None
        raise
    yield b""


async def _until_first(*works: Awaitable[None]) -> None:
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


async def pass_request(scope: Scope, receive: Receive, send: Send, port: int, limit: int) -> None:
    box: Box = scope["box"]
    http = h11.Connection(h11.CLIENT)
    headers = [*_headers(scope, box, port), (b"connection", b"close")]

    async def upward(connection: AsyncProcess) -> None:
        size = 0
        while (message := await receive())["type"] == "http.request":
            if (size := size + len(message["body"])) > limit:
                raise too_large(limit)
            if message["body"]:
                connection.write(http.send(h11.Data(message["body"])))
            if not message["more_body"]:
                connection.write(http.send(h11.EndOfMessage()))
            await connection.drain()

    async def downward(connection: AsyncProcess) -> None:
        async for data in _received(connection, port):
            http.receive_data(data)
            while (event := http.next_event()) is not h11.NEED_DATA:
                if isinstance(event, h11.Response):
                    kept = [
                        pair
                        for pair in event.headers
                        if pair[0] not in {*_NOT_PASSED, b"transfer-encoding"}
                    ]
                    await send(
                        {
                            "type": "http.response.start",
                            "status": event.status_code,
                            "headers": kept,
                        }
                    )
                elif isinstance(event, h11.Data):
                    await send(
                        {"type": "http.response.body", "body": bytes(event.data), "more_body": True}
                    )
                elif not isinstance(event, h11.InformationalResponse):
                    await send({"type": "http.response.body"})
                    return

    try:
        head = http.send(
            h11.Request(method=scope["method"], target=_target(scope), headers=headers)
        )
        async with await box.sandbox.connect(port) as connection:
            connection.write(head)
            await _until_first(upward(connection), downward(connection))
    except h11.LocalProtocolError:
        raise Refusal(400, "the request cannot be passed on as HTTP/1.1") from None
    except h11.RemoteProtocolError:
        raise Refusal(
            502, f"the server on the sandbox's port {port} did not answer in HTTP"
        ) from None


class _Socket:
    """One WebSocket, of which this is the client towards the guest."""

    def __init__(self, scope: Scope, send: Send, connection: AsyncProcess, port: int) -> None:
        self._send, self._connection, self._port = send, connection, port
        offered = [Subprotocol(name) for name in scope.get("subprotocols", [])]
        self._protocol = ClientProtocol(
            parse_uri("ws://guest/"), subprotocols=offered or None, max_size=LARGE
        )
        self._accepted = asyncio.Event()
        self._message = bytearray()
        self._is_text = False
        request = self._protocol.connect()
        del request.headers["host"]
        for name, value in _headers(scope, scope["box"], port):
            if not name.startswith(b"sec-websocket-"):
                request.headers[name.decode()] = value.decode("latin-1")
        path = urllib.parse.quote(_target(scope), safe="/?%&=+:@,;!$'()*[]")
        self._protocol.send_request(type(request)(path, request.headers))
        self._flush()

    def _flush(self) -> None:
        if data := b"".join(self._protocol.data_to_send()):
            self._connection.write(data)

    async def upward(self, receive: Receive) -> None:
        while (message := await receive())["type"] != "websocket.disconnect":
            await self._accepted.wait()
            if message["type"] == "websocket.receive" and self._protocol.state is State.OPEN:
                if message.get("text") is not None:
                    self._protocol.send_text(message["text"].encode())
                else:
                    self._protocol.send_binary(message["bytes"])
                self._flush()
                await self._connection.drain()
        if self._protocol.state is State.OPEN:
            code = message.get("code", _NO_CODE)
            self._protocol.send_close(None if code in (_NO_CODE, _BROKEN) else code)
            self._flush()

    async def _take(self, frame: Frame) -> None:
        if frame.opcode not in (Opcode.TEXT, Opcode.BINARY, Opcode.CONT):
            return
        self._is_text = (
            self._is_text if frame.opcode is Opcode.CONT else frame.opcode is Opcode.TEXT
        )
        self._message += frame.data
        if frame.fin:
            data, self._message = bytes(self._message), bytearray()
            body: dict[str, Any] = (
                {"text": data.decode(errors="replace")} if self._is_text else {"bytes": data}
            )
            await self._send({"type": "websocket.send", **body})

    async def downward(self) -> None:
        protocol = self._protocol
        async for data in _received(self._connection, self._port):
            protocol.receive_data(data) if data else protocol.receive_eof()
            if protocol.handshake_exc:
                raise Refusal(
                    502, f"the server on the sandbox's port {self._port} took no WebSocket"
                )
            for event in protocol.events_received():
                if isinstance(event, Response):
                    await self._send(
                        {"type": "websocket.accept", "subprotocol": protocol.subprotocol}
                    )
                    self._accepted.set()
                elif isinstance(event, Frame):
                    await self._take(event)
            self._flush()
            if (
                protocol.state in (State.CLOSING, State.CLOSED)
                or self._connection.unsent > 2 * LARGE
            ):
                break
        close = protocol.close_rcvd
        code = 1011 if not close else 1000 if close.code == _NO_CODE else close.code
        await self._send(
            {"type": "websocket.close", "code": code, "reason": close.reason if close else ""}
        )


async def pass_socket(scope: Scope, receive: Receive, send: Send, port: int) -> None:
    async with await scope["box"].sandbox.connect(port) as connection:
        socket = _Socket(scope, send, connection, port)
        with contextlib.suppress(OSError):  # which is how a client's leaving shows in `send`
            await _until_first(socket.upward(receive), socket.downward())
