"""One request on its way: how far its answer has got, and how to tell its client of a failure."""

import asyncio
import json

from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from .._compatibility import time_limit
from ._refusals import Refusal
from ._streams import STREAM_TYPE, last_frame

_PATIENCE = 120  # seconds, for each piece of a body
_RPC_PATHS = ("/process.Process/", "/filesystem.Filesystem/")
_LEFT = 499  # in the log, for a client that left before its answer


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope, self._receive, self._send = scope, receive, send
        self.headers = Headers(scope=scope)
        self.service = "api"
        self.status = _LEFT
        self.failure: str | None = None
        self._has_begun = self._has_ended = False
        self._expects_body = scope["type"] == "http"

    async def receive(self) -> Message:
        if not self._expects_body:
            return await self._receive()
        try:
            async with time_limit(_PATIENCE):
                message = await self._receive()
        except asyncio.TimeoutError:
            raise Refusal(408, f"no more of the body came for {_PATIENCE} s") from None
        self._expects_body = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        kind = message["type"]
        if kind.endswith(("start", "accept")):
            self._has_begun, self.status = True, message.get("status", 101)
        elif kind.endswith(("body", "close")):
            self._has_ended = not message.get("more_body")
        await self._send(message)

    async def refuse(self, refusal: Refusal) -> None:
        """An answer that has begun, and has no way to say so, is cut off."""
        self.failure = str(refusal)
        is_rpc = self.service == "envd" and self.scope["path"].startswith(_RPC_PATHS)
        is_stream = is_rpc and self.headers.get("content-type") == STREAM_TYPE
        prefix = "websocket." if self.scope["type"] == "websocket" else ""
        if self._has_ended or (self._has_begun and not is_stream):
            if prefix and not self._has_ended:
                await self._send({"type": "websocket.close", "code": 1011})
            return
        body = last_frame(refusal) if is_stream else json.dumps(refusal.describe(is_rpc)).encode()
        if not self._has_begun:
            headers = [
                (b"content-type", STREAM_TYPE.encode() if is_stream else b"application/json")
            ]
            headers += [
                (b"content-length", b"%d" % len(body)),
                (b"x-content-type-options", b"nosniff"),
            ]
            status = 200 if is_stream else refusal.status
            await self._send(
                {"type": f"{prefix}http.response.start", "status": status, "headers": headers}
            )
        self.status = refusal.status
        await self._send({"type": f"{prefix}http.response.body", "body": body})
