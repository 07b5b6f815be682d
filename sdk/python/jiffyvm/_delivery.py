"""A spawned command whose output goes to `on_output` even while nobody waits for it."""

import asyncio
import concurrent.futures
import contextlib
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable

from ._process import ENDING_SECONDS, AsyncProcess
from ._waiting import done_or_late, finish, has_passed, mode, promise, start_thread
from .errors import JiffyError
from .results import Output

_BACKLOG_BYTES = 16 << 20
_PIECE_COST = 256  # what a piece of output takes beside its bytes


class DeliveringProcess(AsyncProcess):
    """A task of its own, or for a blocking caller a thread, takes the events. Waiters follow it."""

    def begin(self) -> None:
        """In the caller's own thread, whose event loop it uses."""
        assert self._collector.listener
        self._on_output = self._collector.listener
        self._collector.listener = self._unread.append
        self._backlog: deque[Output] = deque()  # for an iterator, which may come late or never
        self._backlog_size = 0
        self._backlog_lock = threading.Lock()
        self._failure: Exception | None = None
        self._thread: threading.Thread | None = None
        self._news = promise()
        self._wakers = (os.eventfd(0),)
        weakref.finalize(self, os.close, self._wakers[0])
        self._start()

    def _start(self) -> None:
        self._delivery = promise()
        if mode.is_blocking:
            start_thread(self._deliver_in_thread)
        else:
            self._task = asyncio.create_task(self._deliver())
            self._task.add_done_callback(self._conclude_delivery)

    def _deliver_in_thread(self) -> None:
        self._thread = threading.current_thread()
        try:
            finish(self._deliver())
        finally:
            self._conclude_delivery()

    def _conclude_delivery(self, *_: object) -> None:
        self._delivery.set_result(None)
        self._announce()

    def _announce(self) -> None:
        news, self._news = self._news, promise()
        news.set_result(None)

    async def _deliver(self) -> None:
        try:
            while not self._result and self._handle.is_open:
                await self._advance(until_started=True)
                if not self._unread:
                    self._announce()
                while self._unread:
                    self._hand_over(self._unread.popleft())
        except JiffyError as error:
            self._failure = self._failure or error.with_traceback(None)  # which holds the handle

    def _hand_over(self, output: Output) -> None:
        try:
            self._on_output(output)
        except Exception as error:  # the command must not stall over it
            self._failure = self._failure or error
        with self._backlog_lock:
            self._backlog.append(output)
            self._backlog_size += len(output.data) + _PIECE_COST
            while self._backlog_size > _BACKLOG_BYTES:
                self._take_oldest()
        self._announce()

    def _take_oldest(self) -> Output:
        output = self._backlog.popleft()
        self._backlog_size -= len(output.data) + _PIECE_COST
        return output

    async def _follow(self, is_enough: Callable[[], object], deadline: float | None = None) -> None:
        while True:
            news, has_stopped = self._news, self._delivery.done()
            if self._failure:
                failure, self._failure = self._failure, None
                raise failure
            if is_enough():
                return
            if has_stopped:  # it has failed, or its event loop has ended
                _ = self._handle.pointer  # raises if this is closed
                self._start()
            if has_passed(deadline):
                return
            await done_or_late(news, deadline)

    async def _await_start(self) -> None:
        await self._follow(lambda: self._id or self._result)

    async def _await_end(self, deadline: float | None) -> None:
        await self._follow(lambda: self._result, deadline)
        if self._result:
            with self._backlog_lock:
                self._backlog.clear()
                self._backlog_size = 0

    async def __anext__(self) -> Output:
        await self._follow(lambda: self._backlog or self._result)
        with self._backlog_lock:
            if not self._backlog:
                raise StopAsyncIteration
            return self._take_oldest()

    def detach(self) -> None:
        super().detach()
        os.eventfd_write(self._wakers[0], 1)

    def _end(self, number: int) -> None:
        if threading.current_thread() is not self._thread:  # or `on_output` itself is closing it
            with contextlib.suppress(JiffyError):
                self.send_signal(number)
            concurrent.futures.wait([self._delivery], ENDING_SECONDS)
        super()._end(number)
