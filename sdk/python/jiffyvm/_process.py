"""A command that is under way. Carries guest-controlled bytes: its output."""

import asyncio
import contextlib
import signal
import threading
import time
from collections import deque

from . import _values as values
from ._compatibility import Self
from ._library import Handle, Pointer, call, ffi, lib, text
from ._output import Collector
from ._values import Struct
from ._waiting import Watch, in_thread, mode
from .errors import InvalidError, JiffyError, StateError
from .results import Output, Result

# Most commands end within this, and then need no poll. It is how late Ctrl-C may be seen.
_FIRST_WAIT_MS = 20
ENDING_SECONDS = 10  # longer than the library or the interpreter's client waits

_NONE: int = lib.JIFFY_EVENT_NONE
_OUTPUT: int = lib.JIFFY_EVENT_OUTPUT
_ERRORS: int = lib.JIFFY_EVENT_ERRORS
_EXIT: int = lib.JIFFY_EVENT_EXIT


class AsyncProcess:
    """What `spawn` returns. Iterate over it for output as it comes, and `wait` for the result.

    Leaving its `with` block kills the command. One task or thread at a time may iterate or wait.
    """

    _wakers: tuple[int, ...] = ()  # further descriptors that end a wait for events

    def __init__(
        self,
        sandbox: Handle,
        command: Struct,
        collector: Collector,
        given: bytes | None = None,
        keeps_input: bool = False,
    ) -> None:
        if given is not None or keeps_input:
            command.fields.flags |= lib.JIFFY_COMMAND_INPUT
        pointer = call(lib.jiffy_sandbox_spawn, sandbox.pointer, command.fields)
        self._handle = Handle(pointer, lib.jiffy_process_close, "process")
        self._collector = collector
        self._result: Result | None = None
        self._unread: deque[Output] = deque()
        self._unsent = bytearray(given or b"")
        self._keeps_input = keeps_input
        self._ends_input = given is not None and not keeps_input
        self._sending = threading.Lock()
        self._reading = threading.Lock()
        if given is not None:
            self._send()

    def _send(self) -> None:
        with self._sending:
            if self._unsent:
                with ffi.from_buffer(self._unsent) as data:
                    taken = lib.jiffy_process_write(self._handle.pointer, data, len(data))
                del self._unsent[:taken]
            if self._ends_input and not self._unsent:
                self._ends_input = False
                lib.jiffy_process_close_input(self._handle.pointer)

    def _conclude(self, ended: Pointer) -> None:
        collector = self._collector
        self._result = Result(
            ended.exit_code,
            bytes(collector.kept["stdout"]),
            bytes(collector.kept["stderr"]),
            ended.signal,
            ended.timed_out,
            ended.oom_killed,
            collector.truncated or ended.truncated,
            ended.output_quota_hit,
            (ended.start_us + ended.run_us) / 1e6,
            text(ended.id),
        )

    async def _advance(self) -> None:
        """Takes events until the command has ended, or there is output for an iterator."""
        pointer = self._handle.pointer  # held, since events and the descriptor go with it
        if not self._reading.acquire(blocking=False):
            raise StateError("another task or thread is already waiting for this process")
        wait_ms = _FIRST_WAIT_MS if mode.is_blocking else 0
        watch = None
        try:
            while not self._result and not self._unread:
                event = call(lib.jiffy_process_next, pointer, wait_ms)
                kind = event.type
                if kind == _EXIT:
                    self._conclude(event.result)
                elif kind == _NONE:
                    watch = watch or Watch(lib.jiffy_process_fd(pointer), *self._wakers)
                    await watch.readable()
                    if self._wakers and not self._handle.is_open:
                        return
                elif kind in (_OUTPUT, _ERRORS):
                    data = ffi.unpack(event.data, event.size)
                    self._collector.take("stdout" if kind == _OUTPUT else "stderr", data)
                    if not wait_ms:
                        await asyncio.sleep(0)  # or a flood would starve other tasks
                elif self._unsent:
                    self._send()
        finally:
            if watch:
                watch.close()
            self._reading.release()

    async def wait(self) -> Result:
        """The result holds all output up to `output_limit`, even what was iterated over."""
        while not self._result:
            self._unread.clear()
            await self._advance()
        return self._result

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Output:
        listener = self._collector.listener

        def queue(output: Output) -> None:
            self._unread.append(output)
            if listener:
                listener(output)

        if not self._result:
            self._collector.listener = queue
            try:
                await self._advance()
            finally:
                self._collector.listener = listener
        if not self._unread:
            raise StopAsyncIteration
        return self._unread.popleft()

    def write(self, data: str | bytes) -> None:
        """Never waits. What the command has no room for is sent while you iterate or wait."""
        if not self._keeps_input:
            raise StateError("this process's input is closed; spawn it with stdin=True")
        with self._sending:
            self._unsent += values.content("write", data)
        self._send()

    def close_input(self) -> None:
        if self._keeps_input:
            self._keeps_input, self._ends_input = False, True
            self._send()

    def send_signal(self, number: int) -> None:
        """To the command's process group."""
        if number not in range(1, signal.NSIG):
            raise InvalidError(f"there is no signal {number!r}")
        lib.jiffy_process_signal(self._handle.pointer, number)

    def kill(self) -> None:
        """Ends the command and all its descendants."""
        self.send_signal(signal.SIGKILL)

    def resize(self, rows: int, columns: int) -> None:
        sides = values.count("rows", rows, 16), values.count("columns", columns, 16)
        lib.jiffy_process_resize(self._handle.pointer, *sides)

    def detach(self) -> None:
        """Lets the command go on, with its input ended and its output in the sandbox's log."""
        self._handle.close()

    def _end(self, number: int) -> None:
        """Signals the command, and discards its output until it has gone."""
        deadline = time.monotonic() + ENDING_SECONDS
        with contextlib.suppress(JiffyError):
            self.send_signal(number)
            if self._reading.acquire(blocking=False):  # or whoever is reading sees it go
                try:
                    while not self._result and time.monotonic() < deadline:
                        pointer = self._handle.pointer
                        event = call(lib.jiffy_process_next, pointer, 100)
                        if event.type == _EXIT:
                            self._conclude(event.result)
                finally:
                    self._reading.release()
        self.detach()

    async def _close(self, number: int) -> None:
        if self._result or not self._handle.is_open:
            self.detach()
        else:
            await in_thread(lambda: self._end(number))

    async def close(self) -> None:
        """Kills the command if it still runs, and waits until it has gone."""
        await self._close(signal.SIGKILL)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
