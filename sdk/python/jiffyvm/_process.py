"""A command that is under way. Carries guest-controlled bytes: its output."""

import asyncio
import contextlib
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from . import _values as values
from ._compatibility import Self
from ._library import Handle, Pointer, call, ffi, lib, text
from ._output import Collector
from ._values import Struct
from ._waiting import Watch, deadline_after, has_passed, in_thread, mode, outcome, promise
from .errors import InvalidError, JiffyError, LimitError, StateError
from .results import Output, Result

# Most commands end within this, and then need no poll. It is how late Ctrl-C may be seen.
_FIRST_WAIT_MS = 20
_LATE_SECONDS = 0.1  # how long past its deadline a wait goes on taking output that is there
ENDING_SECONDS = 10  # longer than the library or the interpreter's client waits

_NONE: int = lib.JIFFY_EVENT_NONE
_OUTPUT: int = lib.JIFFY_EVENT_OUTPUT
_ERRORS: int = lib.JIFFY_EVENT_ERRORS
_EXIT: int = lib.JIFFY_EVENT_EXIT
_STARTED: int = lib.JIFFY_EVENT_STARTED


def signal_number(number: int) -> int:
    if number not in range(1, signal.NSIG):
        raise InvalidError(f"there is no signal {number!r}")
    return number


class AsyncProcess:
    """What `spawn` returns. Iterate over it for output as it comes, and `wait` for the result.

    Leaving its `with` block kills the command. One task or thread at a time may iterate or wait.
    """

    _wakers: tuple[int, ...] = ()  # further descriptors that end a wait for events
    _is_attached = False  # to a command of someone else's, which closing this leaves running
    _id = 0
    _sent: Future[None] | None = None  # for whoever waits until input has gone

    def __init__(
        self,
        sandbox: Handle,
        command: Struct | Callable[[Pointer], Pointer],
        collector: Collector,
        given: bytes | None = None,
        keeps_input: bool = False,
    ) -> None:
        """`command` is one to start, or a function that opens a process in the sandbox."""
        if callable(command):
            pointer = command(sandbox.pointer)
        else:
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
        if self._sent and not self._unsent:
            self._wake_writers()

    def _wake_writers(self) -> None:
        with self._sending:
            sent, self._sent = self._sent, None
        if sent:
            sent.set_result(None)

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
            ended.process_id,
        )
        if self._sent:
            self._wake_writers()

    async def _advance(self, deadline: float | None = None, until_started: bool = False) -> None:
        """Takes events until the command has ended, or there is output for an iterator."""
        pointer = self._handle.pointer  # held, since events and the descriptor go with it
        if not self._reading.acquire(blocking=False):
            raise StateError("another task or thread is already waiting for this process")
        wait_ms = _FIRST_WAIT_MS if mode.is_blocking and deadline is None else 0
        watch = None
        try:
            while not self._result and not self._unread:
                event = call(lib.jiffy_process_next, pointer, wait_ms)
                kind = event.type
                if kind == _EXIT:
                    self._conclude(event.result)
                elif kind == _NONE:
                    if has_passed(deadline):
                        return
                    watch = watch or Watch(lib.jiffy_process_fd(pointer), *self._wakers)
                    await watch.readable(deadline)
                    if self._wakers and not self._handle.is_open:
                        return
                elif kind in (_OUTPUT, _ERRORS):
                    data = ffi.unpack(event.data, event.size)
                    self._collector.take("stdout" if kind == _OUTPUT else "stderr", data)
                    if not mode.is_blocking:
                        await asyncio.sleep(0)  # or a flood would starve other tasks
                    if deadline is not None and has_passed(deadline + _LATE_SECONDS):
                        return
                elif kind == _STARTED and until_started:
                    self._id = lib.jiffy_process_id(pointer)
                    return
                elif self._unsent:
                    self._send()
        finally:
            if watch:
                watch.close()
            self._reading.release()

    async def _await_end(self, deadline: float | None) -> None:
        while not self._result:
            self._unread.clear()
            await self._advance(deadline)
            if has_passed(deadline):
                return

    async def _await_start(self) -> None:
        self._id = lib.jiffy_process_id(self._handle.pointer)
        if not self._id:
            await self._advance(until_started=True)

    async def started(self) -> int:
        """Waits until it runs, and returns its id in the guest, by which others can find it."""
        if not self._id and not self._result:
            await self._await_start()
        return self._result.process_id if self._result else self._id

    async def wait(self, timeout: float | None = None) -> Result:
        """The result holds all output up to `output_limit`, even what was iterated over.

        After `timeout` seconds it raises LimitError, and the command goes on.
        """
        await self._await_end(deadline_after(timeout))
        if not self._result:
            raise LimitError(f"the command is still running after {timeout:g} s")
        return self._result

    async def poll(self) -> Result | None:
        """The result if it has ended, without waiting. Like `wait`, it takes the output so far."""
        await self._await_end(deadline_after(0))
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

    @property
    def unsent(self) -> int:
        """How many of the bytes that were written the command has had no room for yet."""
        return len(self._unsent)

    async def drain(self) -> None:
        """Waits until all that was written has gone, while another task iterates or waits."""
        with self._sending:
            if not self._unsent or self._result or not self._handle.is_open:
                return
            sent = self._sent = self._sent or promise()
        await outcome(sent)

    def close_input(self) -> None:
        if self._keeps_input:
            self._keeps_input, self._ends_input = False, True
            self._send()

    def send_signal(self, number: int) -> None:
        """To the command's process group."""
        lib.jiffy_process_signal(self._handle.pointer, signal_number(number))

    def kill(self) -> None:
        """Ends the command and all its descendants."""
        self.send_signal(signal.SIGKILL)

    def resize(self, rows: int, columns: int) -> None:
        sides = values.count("rows", rows, 16), values.count("columns", columns, 16)
        lib.jiffy_process_resize(self._handle.pointer, *sides)

    def detach(self) -> None:
        """Lets the command go on, with its input ended and its output in the sandbox's log."""
        self._handle.close()
        if self._sent:
            self._wake_writers()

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
        if self._result or self._is_attached or not self._handle.is_open:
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
