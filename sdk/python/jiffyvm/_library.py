"""Loads libjiffy, calls it, and owns its handles. Every call releases the GIL."""

import itertools
import os
import weakref
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

from .errors import StateError, make_error

Pointer: TypeAlias = Any

ffi: Any = import_module("._header", __package__).ffi  # the build makes it from jiffy.h
# The library's threads may outlive this module, so it is never unloaded.
lib: Any = ffi.dlopen(str(Path(__file__).parent / "lib/libjiffy.so"), os.RTLD_NODELETE)

_ERROR = ffi.typeof("jiffy_error *")


def text(pointer: Pointer) -> str:
    return os.fsdecode(ffi.string(pointer)) if pointer else ""


def entries(pointers: Pointer) -> Iterator[Pointer]:
    """Of a list that ends with NULL."""
    return itertools.takewhile(bool, (pointers[index] for index in itertools.count()))


def texts(pointers: Pointer) -> list[str]:
    return [text(pointer) for pointer in entries(pointers)]


def pairs(pointers: Pointer) -> dict[str, str]:
    """Of a list of NAME=VALUE."""
    return {name: value for name, _, value in (each.partition("=") for each in texts(pointers))}


def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Calls a function whose last argument is a jiffy_error, and raises that error."""
    error = ffi.new(_ERROR)
    try:
        answer = function(*arguments, error)
    finally:
        del arguments  # or a traceback would keep a handle open
    if answer:
        return answer
    message = ffi.string(error.message).decode(errors="replace")
    raise make_error(text(lib.jiffy_code_name(error.code)), message, error.error_number)


def call_for_names(function: Callable[..., Any]) -> list[str]:
    return texts(ffi.gc(call(function), lib.jiffy_names_free))


def call_for_bytes(function: Callable[..., Any], handle: "Handle", *arguments: object) -> bytes:
    size = ffi.new("size_t *")
    data = ffi.gc(call(function, handle.pointer, *arguments, size), lib.jiffy_free)
    return bytes(ffi.unpack(data, size[0]))


class Handle:
    """A pointer that is released once it is closed or dropped, and no call is using it.

    Whoever holds `pointer` delays the release, so pass it straight to a call. The child of an
    os.fork has none of the library's threads, and neither uses nor releases its parent's handles.
    """

    __slots__ = ("_owner", "_pointer", "_what")

    def __init__(self, pointer: Pointer, release: Callable[[Pointer], object], what: str) -> None:
        getpid = os.getpid
        owner = getpid()
        self._pointer = ffi.gc(pointer, lambda pointer: getpid() == owner and release(pointer))
        self._owner = owner
        self._what = what

    @property
    def is_open(self) -> bool:
        return self._pointer is not None and self._owner == os.getpid()

    @property
    def pointer(self) -> Pointer:
        if self._owner != os.getpid():
            raise StateError(f"this {self._what} belongs to the parent process; open another")
        pointer = self._pointer
        if pointer is None:
            raise StateError(f"this {self._what} is closed")
        return pointer

    def close(self, interrupt: Callable[[Pointer], object] | None = None) -> None:
        """If calls are under way elsewhere, `interrupt` is to make them return."""
        pointer, self._pointer = self._pointer, None
        if interrupt and pointer is not None and self._owner == os.getpid():
            reference = weakref.ref(pointer)
            del pointer
            if (in_use := reference()) is not None:
                interrupt(in_use)
