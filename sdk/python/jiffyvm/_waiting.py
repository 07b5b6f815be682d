"""Lets one coroutine serve both kinds of caller.

Under `finish`, the waits here block and never suspend, so a coroutine runs to its end in one step
with no event loop. Otherwise they are asyncio's. Ctrl-C or a cancellation interrupts each of them.
"""

import asyncio
import concurrent.futures
import functools
import os
import select
import threading
import time
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, TypeVar

from ._library import lib
from ._values import thousandths

P = ParamSpec("P")
T = TypeVar("T")

_LONGEST_WAIT = 86400  # seconds; poll takes its milliseconds in an int


class _Mode(threading.local):
    is_blocking = False


mode = _Mode()


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    was_blocking, mode.is_blocking = mode.is_blocking, True
    try:
        coroutine.send(None)
    except StopIteration as stop:
        answer: T = stop.value
        return answer
    finally:
        mode.is_blocking = was_blocking
    coroutine.close()
    raise RuntimeError("a blocking call cannot await; use the Async classes")


def blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    """A method that finishes this one on its object's `_core`."""

    def wrapper(self: Any, /, *arguments: P.args, **options: P.kwargs) -> T:
        return finish(method(self._core, *arguments, **options))

    functools.update_wrapper(wrapper, method)
    return wrapper


def deadline_after(timeout: float | None) -> float | None:
    """On the monotonic clock. Unlike a command's time-out, that of a wait may be 0."""
    if timeout is None:
        return None
    return time.monotonic() + (thousandths("timeout", timeout) / 1000 if timeout != 0 else 0)


def has_passed(deadline: float | None) -> bool:
    return deadline is not None and time.monotonic() >= deadline


def _left(deadline: float) -> float:
    return min(max(0, deadline - time.monotonic()), _LONGEST_WAIT)


class Watch:
    """Waits for descriptors, time and again. Joining an event loop costs more than a wait."""

    __slots__ = ("_fds", "_loop", "_ready")

    def __init__(self, *fds: int) -> None:
        self._fds = fds
        self._loop: asyncio.AbstractEventLoop | None = None

    def _wake(self) -> None:
        if not self._ready.done():
            self._ready.set_result(None)

    async def readable(self, deadline: float | None = None) -> None:
        """It may return sooner."""
        if mode.is_blocking:
            poller = select.poll()
            for fd in self._fds:
                poller.register(fd, select.POLLIN)
            poller.poll(None if deadline is None else _left(deadline) * 1000)
            return
        if not self._loop:
            self._loop = asyncio.get_running_loop()
            for fd in self._fds:
                self._loop.add_reader(fd, self._wake)
        self._ready: asyncio.Future[None] = self._loop.create_future()
        if deadline is None:
            await self._ready
            return
        timer = self._loop.call_later(_left(deadline), self._wake)
        try:
            await self._ready
        finally:
            timer.cancel()

    def close(self) -> None:
        if self._loop:
            for fd in self._fds:
                self._loop.remove_reader(fd)


def promise() -> Future[Any]:
    """A future that a cancelled waiter leaves alone."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def start_thread(function: Callable[[], T]) -> Future[T]:
    """Not in an executor: that would bound the calls under way, and hold up Python's exit."""
    future = promise()

    def work() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, name="jiffyvm", daemon=True).start()
    return future


async def outcome(future: Future[T], undo: Callable[[T], object] | None = None) -> T:
    """If the wait is interrupted, `undo` gets the result when that comes."""
    try:
        return future.result() if mode.is_blocking else await asyncio.wrap_future(future)
    except BaseException:
        if undo:
            future.add_done_callback(lambda done: done.exception() or undo(done.result()))
        raise


async def done_or_late(future: Future[Any], deadline: float | None) -> None:
    """For a promise that cannot fail. It may return sooner."""
    timeout = None if deadline is None else _left(deadline)
    if mode.is_blocking:
        concurrent.futures.wait([future], timeout)
    else:
        await asyncio.wait([asyncio.wrap_future(future)], timeout=timeout)


async def in_thread(function: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
    """For a call into the library that may take long, and that no signal interrupts."""
    if mode.is_blocking and threading.current_thread() is not threading.main_thread():
        return function()
    return await outcome(start_thread(function), undo)


class Cancellation:
    """Makes the library give up what another thread has asked of it."""

    def __init__(self) -> None:
        self._fd = os.eventfd(0)
        weakref.finalize(self, os.close, self._fd)

    def covering(self, function: Callable[[], T]) -> Callable[[], T]:
        def covered() -> T:
            before = lib.jiffy_cancel_on(self._fd)
            try:
                return function()
            finally:
                lib.jiffy_cancel_on(before)

        return covered

    def trigger(self) -> None:
        os.eventfd_write(self._fd, 1)


async def until_cancelled(
    function: Callable[[], T], undo: Callable[[T], object] | None = None
) -> T:
    """Like in_thread, but an interruption also ends the library's work."""
    cancellation = Cancellation()
    try:
        return await in_thread(cancellation.covering(function), undo)
    except BaseException:
        cancellation.trigger()
        raise
    finally:
        del cancellation  # or a traceback would keep its descriptor open
