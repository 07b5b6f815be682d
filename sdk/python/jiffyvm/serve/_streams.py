"""Answers that go on for a while, and the Connect protocol in JSON. Reads clients' bytes."""

import asyncio
import base64
import json
from collections.abc import AsyncIterator, Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from ._box import Box
from ._fields import SMALL, Fields, too_large
from ._refusals import Refusal, unsupported

STREAM_TYPE = "application/connect+json"

_HEADER = 5  # a flag, and a length of four bytes
_LAST = 2  # the flag of the frame that ends a stream
_KEEPALIVE_SECONDS = 30

Emit = Callable[[bytes], Awaitable[None]]
Tell = Callable[[object], Awaitable[None]]


def frame(message: object, flag: int = 0) -> bytes:
    body = json.dumps(message).encode()
    return bytes([flag]) + len(body).to_bytes(4, "big") + body


def last_frame(refusal: Refusal | None = None) -> bytes:
    return frame({"error": refusal.describe(is_rpc=True)} if refusal else {}, _LAST)


async def _until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


class Stream(Response):
    """Runs a function that emits the body, at the client's pace, and cancels it if that leaves."""

    def __init__(
        self,
        produce: Callable[[Emit], Awaitable[None]],
        headers: dict[str, str],
        keepalive: bytes = b"",
        ending: bytes = b"",
    ) -> None:
        self._produce, self._keepalive, self._ending = produce, keepalive, ending
        self.raw_headers = [(name.encode(), value.encode()) for name, value in headers.items()]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def emit(body: bytes, goes_on: bool = True) -> None:
            nonlocal has_begun
            if not has_begun:
                has_begun = True
                await send(
                    {"type": "http.response.start", "status": 200, "headers": self.raw_headers}
                )
            await send({"type": "http.response.body", "body": body, "more_body": goes_on})

        async def produce() -> None:
            await self._produce(emit)
            await emit(self._ending, goes_on=False)

        tasks = work, gone = (
            asyncio.create_task(produce()),
            asyncio.create_task(_until_gone(receive)),
        )
        try:
            while not work.done() and not gone.done():
                await asyncio.wait(
                    tasks, timeout=_KEEPALIVE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                if has_begun and self._keepalive and not work.done():
                    await emit(self._keepalive)
        finally:
            gone.cancel()
            if work.cancel():
                await asyncio.wait([work])
        if not work.cancelled():
            work.result()


async def read_frames(request: Request, limit: int = SMALL) -> AsyncIterator[Fields]:
    held = bytearray()
    async for piece in request.stream():
        held += piece
        while len(held) >= _HEADER:
            end = _HEADER + int.from_bytes(held[1:_HEADER], "big")
            if held[0] != 0:
                raise Refusal(400, "a frame has a flag that this server does not take")
            if end > limit:
                raise too_large(limit)
            if len(held) < end:
                break
            yield Fields.parse(bytes(held[_HEADER:end]))
            del held[:end]
    if held:
        raise Refusal(400, "the last frame is cut short")


class Call:
    """One RPC to a sandbox."""

    def __init__(self, request: Request, fields: Fields) -> None:
        self.box: Box = request.scope["box"]
        self.fields = fields
        self._headers = request.headers

    @property
    def user(self) -> str | None:
        scheme, _, encoded = self._headers.get("authorization", "").partition(" ")
        if scheme.lower() != "basic":
            return None
        try:
            return base64.b64decode(encoded, validate=True).decode().partition(":")[0]
        except ValueError:
            raise Refusal(401, "the Authorization header names no user") from None

    @property
    def timeout(self) -> float | None:
        text = self._headers.get("connect-timeout-ms", "0")
        if not (text.isascii() and text.isdecimal() and len(text) <= 10):
            raise Refusal(400, "Connect-Timeout-Ms takes a whole number")
        return int(text) / 1000 or None


def check_type(request: Request, wanted: str) -> None:
    if request.headers.get("content-type", "").partition(";")[0].strip() != wanted:
        raise unsupported(f"this call in any type but {wanted}")
    if {"content-encoding", "connect-content-encoding"} & {
        name for name, value in request.headers.items() if value != "identity"
    }:
        raise unsupported("compressed calls")


def unary(path: str, handler: Callable[[Call], Awaitable[object]], limit: int = SMALL) -> Route:
    async def serve(request: Request) -> Response:
        check_type(request, "application/json")
        reply = await handler(Call(request, await Fields.read(request, limit)))
        return Response(json.dumps(reply or {}), media_type="application/json")

    return Route(path, serve, methods=["POST"])


def streaming(
    path: str, handler: Callable[[Call, Tell], Awaitable[None]], keepalive: object
) -> Route:
    async def serve(request: Request) -> Response:
        check_type(request, STREAM_TYPE)
        call = None
        async for fields in read_frames(request):
            if call:
                raise Refusal(400, "this call takes one frame")
            call = Call(request, fields)
        if not (only := call):
            raise Refusal(400, "this call takes one frame")
        return Stream(
            lambda emit: handler(only, lambda message: emit(frame(message))),
            {"content-type": STREAM_TYPE},
            frame(keepalive),
            last_frame(),
        )

    return Route(path, serve, methods=["POST"])
