"""Reads a request's JSON, and checks each field's type as it is taken. Reads clients' bytes."""

import json
from typing import Any, TypeVar

from starlette.requests import Request

from ._refusals import Refusal, unsupported

T = TypeVar("T")

SMALL, LARGE = 1 << 20, 8 << 20  # the limits of a body of settings, and of one with data

_KINDS = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    list: "a list",
    dict: "an object",
}


def too_large(limit: int) -> Refusal:
    return Refusal(413, f"the request is over its limit of {limit} bytes")


def check_length(request: Request, limit: int) -> None:
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large(limit)


async def read_body(request: Request, limit: int) -> bytes:
    check_length(request, limit)
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > limit:
            raise too_large(limit)
    return bytes(body)


def query_number(request: Request, name: str, default: int) -> int:
    text = request.query_params.get(name, str(default))
    if not (text.isascii() and text.isdecimal() and len(text) < 19):
        raise Refusal(400, f"{name} takes a whole number")
    return int(text)


class Fields:
    """A JSON object. A field that is null counts as missing."""

    def __init__(self, raw: dict[str, Any]) -> None:
        self.raw = raw

    @classmethod
    def parse(cls, data: bytes) -> "Fields":
        try:
            raw = json.loads(data or b"{}")
        except (ValueError, RecursionError):
            raise Refusal(400, "the body is not valid JSON") from None
        if not isinstance(raw, dict):
            raise Refusal(400, "the body must be a JSON object")
        return cls(raw)

    @classmethod
    async def read(cls, request: Request, limit: int = SMALL) -> "Fields":
        return cls.parse(await read_body(request, limit))

    def get(self, name: str, default: T) -> T:
        """It must have the type of the default."""
        value: T | None = self.raw.get(name)
        if value is None:
            return default
        if type(value) is not type(default):
            raise Refusal(400, f"{name} must be {_KINDS[type(default)]}")
        return value

    def text(self, name: str) -> str:
        if not (value := self.get(name, "")):
            raise Refusal(400, f"{name} is missing")
        return value

    def number(self, name: str, default: int, least: int, most: int) -> int:
        if not least <= (value := self.get(name, default)) <= most:
            raise Refusal(400, f"{name} must be from {least} to {most} on this server")
        return value

    def part(self, name: str) -> "Fields":
        empty: dict[str, Any] = {}
        return Fields(self.get(name, empty))

    def texts(self, name: str) -> list[str]:
        empty: list[str] = []
        if not all(isinstance(item, str) for item in self.get(name, empty)):
            raise Refusal(400, f"{name} must be a list of texts")
        return self.get(name, empty)

    def mapping(self, name: str) -> dict[str, str]:
        found = self.part(name).raw
        if not all(isinstance(value, str) for value in found.values()):
            raise Refusal(400, f"each value in {name} must be text")
        return found

    def refuse(self, *names: str) -> None:
        for name in names:
            if self.raw.get(name):
                raise unsupported(f"the option {name}")
