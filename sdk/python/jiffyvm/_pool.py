"""Clones that are ready before they are needed, and are as new for each call."""

import asyncio
import threading
import time
from collections.abc import Generator
from typing import Any

from . import _interpreter as interpreter
from . import _values as values
from ._cell import NOT_INSTALLED, Cell
from ._commands import given_input
from ._compatibility import Self, Unpack, time_limit
from ._library import Handle, call, ffi, lib
from ._output import Collector
from ._process import AsyncProcess
from ._sandbox import AsyncSandbox, sandbox_handle
from ._source import SnapshotBase, Source
from ._values import Items, Struct
from ._waiting import finish, in_thread, mode, until_cancelled
from .errors import LimitError, StateError
from .options import CodeOptions, Command, CommandOptions, SandboxOptions, command_struct
from .results import Execution, Result

_SLICE_MS = 1000  # of a wait for a clone, after which an interrupted or closed one ends
_TAKERS = 16  # tasks that may each be restoring a clone, or waiting for room, in a thread


class AsyncPool:
    """Gives each call a VM of its own. `async with` or `await` opens it.

    It keeps `size` clones ready. With `max_vms` in existence, by default 16 more, a call waits for
    `wait` seconds and then raises LimitError. `modules` are imported for run_code.

    With `reuse`, a monitor serves that many calls and is reset between them. That is much quicker,
    but only for calls that may see each other's data.
    """

    def __init__(
        self,
        source: str | SnapshotBase = "default",
        size: int = 2,
        *,
        max_vms: int | None = None,
        wait: float | None = 60,
        reuse: int = 1,
        modules: Items | None = None,
        **options: Unpack[SandboxOptions],
    ) -> None:
        self._source = Source(source, options)
        self._imports = interpreter.imports(modules)
        self._wait = values.thousandths("wait", wait) / 1000 or 1e9
        self._options = Struct("jiffy_pool_options *")
        self._options.fields.ready = values.count("size", size)
        self._options.fields.max_vms = values.count("max_vms", max_vms)
        self._options.fields.reuse = values.count("reuse", reuse)
        self._options.fields.sandbox = self._source.clone.fields
        self._opened: Handle | None = None
        self._replacing = threading.Lock()
        self._takers = asyncio.Semaphore(_TAKERS)
        self._has_interpreter = modules is not None

    def _fill(self, snapshot: Handle) -> Handle:
        pointer = call(lib.jiffy_pool_open, snapshot.pointer, self._options.fields)
        return Handle(pointer, lib.jiffy_pool_close, "pool")

    async def _with_interpreter(self, snapshot: Handle) -> Handle:
        """A checkpoint of a clone that has no network, no volumes and no limits."""
        plain = Struct("jiffy_sandbox_options *")
        plain.fields.unsafe_without = self._source.clone.fields.unsafe_without
        start = lib.jiffy_sandbox_start
        handle = await in_thread(
            lambda: sandbox_handle(call(start, snapshot.pointer, plain.fields))
        )
        async with AsyncSandbox._around(handle) as sandbox:
            await sandbox._prepare_interpreter(self._imports or "")
            return (await sandbox.checkpoint())._handle

    async def __aenter__(self) -> Self:
        if self._opened is None:
            snapshot = await until_cancelled(self._source.find)
            if self._imports is not None:
                snapshot = await self._with_interpreter(snapshot)
            # A handle of the pool's own, since the caller may close a Snapshot from here on.
            self._snapshot = Handle(snapshot.pointer, lambda _: None, "pool")
            self._opened = await until_cancelled(lambda: self._fill(snapshot), Handle.close)
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def _handle(self) -> Handle:
        if self._opened is None:
            raise StateError("this pool is not open; await it, or use it in async with")
        return self._opened

    @property
    def ready(self) -> int:
        """How many clones are waiting."""
        return int(lib.jiffy_pool_ready_count(self._handle.pointer))

    def _take_slowly(self, seconds: float) -> Handle:
        wait_ms = int(max(1, min(_SLICE_MS, seconds * 1000)))
        return sandbox_handle(call(lib.jiffy_pool_take, self._handle.pointer, wait_ms))

    async def _take(self) -> Handle:
        if pointer := lib.jiffy_pool_take(self._handle.pointer, 0, ffi.NULL):
            return sandbox_handle(pointer)
        deadline = time.monotonic() + self._wait
        if mode.is_blocking:
            return await self._take_by(deadline)
        try:  # any number of tasks may wait here, in order and without a thread
            async with time_limit(self._wait):
                await self._takers.acquire()
        except asyncio.TimeoutError:
            raise LimitError("no VM of the pool came free in time; raise max_vms or wait") from None
        try:
            return await self._take_by(deadline)
        finally:
            self._takers.release()

    async def _take_by(self, deadline: float) -> Handle:
        while True:
            try:
                return await in_thread(
                    lambda: self._take_slowly(deadline - time.monotonic()), Handle.close
                )
            except LimitError:
                if time.monotonic() >= deadline:
                    raise

    async def take(self) -> AsyncSandbox:
        """A clone for several calls. Close it to make room for another."""
        return AsyncSandbox._around(await self._take(), self._source.clone)

    async def _complete(self, command: Struct, collector: Collector, given: bytes | None) -> Result:
        sandbox = await self._take()
        process = None
        try:
            process = AsyncProcess(sandbox, command, collector, given)
            return await process.wait()
        finally:
            if process:
                process.detach()
            sandbox.close()  # the pool's own thread waits for it to go

    async def run(
        self, command: Command, *, timeout: float | None = 60, **options: Unpack[CommandOptions]
    ) -> Result:
        """Runs a command in a fresh VM. One that fails or times out is a result."""
        struct = command_struct(command, timeout, options)
        return await self._complete(struct, Collector(options), given_input(options))

    def _add_interpreter(self, lacking: Handle) -> None:
        with self._replacing:
            if self._opened is lacking:
                snapshot = finish(self._with_interpreter(self._snapshot))
                self._opened = self._fill(snapshot)
                lacking.close()

    async def run_code(
        self, code: str, *, timeout: float | None = 60, **options: Unpack[CodeOptions]
    ) -> Execution:
        """Runs Python in a fresh VM. If the snapshot has no interpreter, the first call adds it."""
        cell, used, had_one = Cell(code, timeout, options), self._handle, self._has_interpreter
        result = await self._complete(cell.command, cell, cell.request)
        if result.exit_code == NOT_INSTALLED and not had_one:
            await in_thread(lambda: self._add_interpreter(used))
            cell = Cell(code, timeout, options)
            result = await self._complete(cell.command, cell, cell.request)
        self._has_interpreter = True
        return cell.conclude(result)

    def _release(self) -> None:
        with self._replacing:
            self._handle.close()
            self._snapshot.close()

    async def close(self) -> None:
        """Calls under way, and clones that were taken, go on."""
        if self._opened and self._opened.is_open:
            await in_thread(self._release)
