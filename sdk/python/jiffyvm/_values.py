"""Checks the caller's values, and turns them into C's."""

import difflib
import math
import os
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeAlias

from ._library import Pointer, ffi, lib
from .errors import InvalidError

Path: TypeAlias = str | os.PathLike[str]
Size: TypeAlias = int | str  # bytes, or text such as "512M"
Items: TypeAlias = str | Iterable[str]  # a string is one item

_LONGEST = 1e9  # seconds


def refuse_unknown(options: Iterable[str], known: Collection[str]) -> None:
    for name in options:
        if name not in known:
            near = difflib.get_close_matches(name, known, 1)
            cure = f"did you mean {near[0]!r}?" if near else f"use {', '.join(sorted(known))}"
            raise TypeError(f"there is no option {name!r} here; {cure}")


def encode(name: str, value: Path | bytes) -> bytes:
    try:
        encoded = os.fsencode(value)
    except TypeError:
        raise TypeError(f"{name} takes text, not {type(value).__name__}") from None
    except UnicodeError as error:
        raise InvalidError(f"{name} cannot be encoded: {error}") from None
    if b"\0" in encoded:
        raise InvalidError(f"{name} cannot contain a NUL character")
    return encoded


def content(name: str, value: object) -> bytes:
    if isinstance(value, str):
        try:
            return value.encode(errors="surrogateescape")
        except UnicodeError as error:
            raise InvalidError(f"{name} cannot be encoded: {error}") from None
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    raise TypeError(f"{name} takes text or bytes, not {type(value).__name__}")


def items(name: str, value: Items | None) -> list[str]:
    if value is None:
        return []
    if isinstance(value, bytes) or not isinstance(value, Iterable):
        raise TypeError(f"{name} takes a string or a list of them, not {type(value).__name__}")
    return [value] if isinstance(value, str) else list(value)


def count(name: str, value: object, bits: int = 32) -> int:
    """Here and below, None gives 0, which the library takes for the default."""
    if value is None:
        return 0
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} takes a whole number, not {type(value).__name__}")
    if not 0 < value < 1 << bits:
        raise InvalidError(f"{name} must be from 1 to {(1 << bits) - 1}, not {value}")
    return value


def _quantity(name: str, value: Size | None, parse: Callable[[bytes], int], example: str) -> int:
    if not isinstance(value, str):
        return count(name, value, 63)
    if parsed := parse(encode(name, value.strip())):
        return parsed
    raise InvalidError(f"{name} takes {example}, not {value!r}")


def size(name: str, value: Size | None) -> int:
    return _quantity(name, value, lib.jiffy_parse_size, "a size such as '512M' or '2G'")


def rate(name: str, value: Size | None) -> int:
    return _quantity(name, value, lib.jiffy_parse_rate, "a rate such as '10M' or '100mbit'")


def thousandths(name: str, value: object) -> int:
    """Of a second, or of a processor."""
    if value is None:
        return 0
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{name} takes a number, not {type(value).__name__}")
    if not 0 < value <= _LONGEST:
        raise InvalidError(f"{name} must be above 0 and at most {_LONGEST:.0f}, not {value}")
    return math.ceil(value * 1000)


class Struct:
    """One of the library's option structs, and the memory that it points to."""

    __slots__ = ("_kept", "fields")

    def __init__(self, pointer_type: str) -> None:
        self.fields: Any = ffi.new(pointer_type)
        self.fields.size = ffi.sizeof(self.fields[0])
        self._kept: list[object] = []

    def keep(self, other: "Struct") -> Pointer:
        self._kept.append(other)
        return other.fields

    def buffer(self, data: bytes) -> Pointer:
        pointer = ffi.from_buffer(data)  # Python ends bytes with a NUL
        self._kept.append(pointer)
        return pointer

    def text(self, name: str, value: Path | None) -> Pointer:
        return ffi.NULL if value is None else self.buffer(encode(name, value))

    def texts(self, name: str, values: Iterable[Path]) -> Pointer:
        pointers = [self.buffer(encode(name, value)) for value in values]
        array = ffi.new("char *[]", [*pointers, ffi.NULL])
        self._kept.append(array)
        return array

    def structs(self, array_type: str, others: Iterable["Struct"]) -> Pointer:
        array = ffi.new(array_type, [*map(self.keep, others), ffi.NULL])
        self._kept.append(array)
        return array
