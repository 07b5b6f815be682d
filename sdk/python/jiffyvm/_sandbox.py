"""One running VM."""

from __future__ import annotations

import contextlib
import dataclasses
import signal
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from . import _interpreter as interpreter
from . import _values as values
from ._cell import NOT_INSTALLED, Cell
from ._compatibility import Self, Unpack
from ._files import AsyncFiles
from ._library import Handle, Pointer, call, call_for_bytes, call_for_names, ffi, lib, text, texts
from ._output import Collector
from ._process import AsyncProcess
from ._source import SnapshotBase, Source, snapshot_handle
from ._values import Items, Struct
from ._waiting import in_thread, mode, outcome, start_thread
from .errors import InvalidError, NotFoundError, StateError
from .options import (
    CloneOptions,
    CodeOptions,
    Command,
    CommandOptions,
    SandboxOptions,
    clone_struct,
    command_struct,
)
from .results import Execution, Port, Result, Statistics

if TYPE_CHECKING:
    from ._snapshot import AsyncSnapshot

T = TypeVar("T")


def sandbox_handle(pointer: Pointer) -> Handle:
    return Handle(pointer, lib.jiffy_sandbox_close, "sandbox")


def _writes_volumes(clone: Struct | None) -> bool:
    volumes = texts(clone.fields.volumes) if clone and clone.fields.volumes else []
    return not all(volume.endswith(":ro") for volume in volumes)


def given_input(options: CommandOptions) -> bytes | None:
    given = options.get("input")
    return None if given is None else values.content("input", given)


class AsyncSandbox:
    """A VM of its own, cloned from a snapshot or an image. `async with` or `await` starts it.

    `modules` are imported for run_code. With a `name`, it is a kept sandbox, which outlives this
    object and this program until `stop`.
    """

    _started: Handle | None = None
    _is_kept = False
    _has_writes = False
    _has_interpreter = False

    def __init__(
        self,
        source: str | SnapshotBase = "default",
        *,
        modules: Items | None = None,
        name: str | None = None,
        **options: Unpack[SandboxOptions],
    ) -> None:
        self._source = Source(source, options)
        self._imports = interpreter.imports(modules)
        self._name = None if name is None else values.encode("name", name)
        self._is_kept = name is not None
        self._has_writes = _writes_volumes(self._source.clone)
        self._held_by: list[object] = []  # calls under way that keep commands from starting

    @classmethod
    def _around(cls, handle: Handle, clone: Struct | None = None) -> Self:
        sandbox = cls.__new__(cls)
        sandbox._started, sandbox._held_by = handle, []
        sandbox._has_writes = _writes_volumes(clone)
        return sandbox

    @classmethod
    async def attach(cls, name: str) -> Self:
        """Reaches a kept sandbox, which `jiffy start` may have started."""
        key = values.encode("name", name)
        handle = await in_thread(lambda: sandbox_handle(call(lib.jiffy_kept_attach, key)))
        sandbox = cls._around(handle)
        sandbox._is_kept = True
        return sandbox

    @staticmethod
    def names() -> list[str]:
        """Of the kept sandboxes."""
        return call_for_names(lib.jiffy_kept_list)

    def _clone(self) -> Handle:
        snapshot, options = self._source.find(), self._source.clone.fields
        if self._name is not None:
            return sandbox_handle(call(lib.jiffy_kept_start, self._name, snapshot.pointer, options))
        return sandbox_handle(call(lib.jiffy_sandbox_start, snapshot.pointer, options))

    def _discard(self, handle: Handle) -> None:
        name = ffi.string(lib.jiffy_sandbox_id(handle.pointer))
        lib.jiffy_sandbox_stop(handle.pointer)
        handle.close()
        if self._is_kept:
            with contextlib.suppress(NotFoundError):
                call(lib.jiffy_kept_remove, name)

    async def __aenter__(self) -> Self:
        if self._started is None:
            starting = start_thread(self._clone)
            try:
                self._started = await outcome(starting, None if self._is_kept else self._discard)
            except BaseException:  # a kept one would outlive a program that ends now
                if self._is_kept:
                    await in_thread(
                        lambda: starting.exception() or self._discard(starting.result())
                    )
                raise
            try:
                if self._imports is not None:
                    await interpreter.prepare(self, self._imports)
            except BaseException:
                await self.stop()
                raise
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def _handle(self) -> Handle:
        if self._started is None:
            raise StateError("this sandbox has not started; await it, or use it in async with")
        return self._started

    @property
    def id(self) -> str:
        pointer = self._handle.pointer
        return text(lib.jiffy_sandbox_id(pointer))

    @property
    def files(self) -> AsyncFiles:
        return AsyncFiles(self._handle)

    async def _start_process(
        self,
        command: Struct,
        collector: Collector,
        given: bytes | None,
        keeps_input: bool = False,
        ending: int = signal.SIGKILL,
    ) -> AsyncProcess:
        def start() -> AsyncProcess:
            return AsyncProcess(self._handle, command, collector, given, keeps_input)

        if not mode.is_blocking and (self._is_kept or self._held_by):
            return await in_thread(start, lambda process: process.send_signal(ending))
        return start()

    async def _complete(
        self, command: Struct, collector: Collector, given: bytes | None, ending: int
    ) -> Result:
        process = await self._start_process(command, collector, given, ending=ending)
        try:
            return await process.wait()
        finally:
            await process._close(ending)

    async def run(
        self, command: Command, *, timeout: float | None = None, **options: Unpack[CommandOptions]
    ) -> Result:
        """Runs a command to its end. One that fails or times out is a result, not an exception."""
        struct = command_struct(command, timeout, options)
        return await self._complete(
            struct, Collector(options), given_input(options), signal.SIGKILL
        )

    async def spawn(
        self,
        command: Command,
        *,
        stdin: bool = False,
        timeout: float | None = None,
        **options: Unpack[CommandOptions],
    ) -> AsyncProcess:
        """Starts a command. With `stdin`, its input stays open for `write`."""
        struct = command_struct(command, timeout, options)
        return await self._start_process(struct, Collector(options), given_input(options), stdin)

    async def run_code(
        self, code: str, *, timeout: float | None = None, **options: Unpack[CodeOptions]
    ) -> Execution:
        """Runs Python in the sandbox's interpreter, whose variables last from call to call."""
        cell = Cell(code, timeout, options)
        result = await self._complete(cell.command, cell, cell.request, signal.SIGINT)
        if result.exit_code != NOT_INSTALLED or self._has_interpreter:
            self._has_interpreter = True
            return cell.conclude(result)
        await interpreter.install(self)
        cell = Cell(code, timeout, options)
        return cell.conclude(await self._complete(cell.command, cell, cell.request, signal.SIGINT))

    async def _hold(self, work: Callable[[], T], undo: Callable[[T], object] | None = None) -> T:
        """For a call that has the monitor to itself."""

        def held() -> T:
            try:
                return work()
            finally:
                self._held_by.pop()

        self._held_by.append(work)
        return await in_thread(held, undo)

    async def fork(self, **options: Unpack[CloneOptions]) -> AsyncSandbox:
        """A copy of memory, processes and disk. It has this one's options, but for those given."""
        values.refuse_unknown(options, CloneOptions.__optional_keys__)
        clone = Struct("jiffy_sandbox_options *")

        def work() -> Handle:
            pointer = self._handle.pointer  # held, since the inherited options go with it
            try:
                call(lib.jiffy_sandbox_get_options, pointer, clone.fields)
                clone_struct(options, clone)
                return sandbox_handle(call(lib.jiffy_sandbox_fork, pointer, clone.fields))
            finally:
                del pointer

        return AsyncSandbox._around(await self._hold(work, Handle.close), clone)

    async def checkpoint(self, name: str | None = None) -> AsyncSnapshot:
        """Saves the sandbox, which goes on. Without a name, nothing stays on the host's disk."""
        from ._snapshot import AsyncSnapshot  # which needs this module

        key = ffi.NULL if name is None else values.encode("name", name)
        save = lib.jiffy_sandbox_checkpoint
        handle = await self._hold(lambda: snapshot_handle(call(save, self._handle.pointer, key)))
        return AsyncSnapshot._around(handle)

    async def pause(self) -> None:
        await self._hold(lambda: call(lib.jiffy_sandbox_pause, self._handle.pointer))

    async def resume(self) -> None:
        await self._hold(lambda: call(lib.jiffy_sandbox_resume, self._handle.pointer))

    async def check(self) -> None:
        """If the VM has ended, raises the reason."""
        await in_thread(lambda: call(lib.jiffy_sandbox_check, self._handle.pointer))

    async def statistics(self) -> Statistics:
        found = Struct("jiffy_statistics *").fields
        await self._hold(lambda: call(lib.jiffy_sandbox_statistics, self._handle.pointer, found))
        figures = {each.name: getattr(found, each.name) for each in dataclasses.fields(Statistics)}
        ports = found.ports[0 : found.port_count]
        figures["ports"] = [Port(text(port.address), port.host, port.guest) for port in ports]
        figures["snapshot"] = text(found.snapshot)
        figures["restore"] = text(lib.jiffy_restore_name(found.restore))
        return Statistics(**figures)

    async def log(self, kind: Literal["output", "console", "network"] = "output") -> str:
        """The end of what background processes, the kernel or the network have logged."""
        if kind not in ("output", "console", "network"):
            raise InvalidError(f"the logs are 'output', 'console' and 'network', not {kind!r}")
        number = getattr(lib, f"JIFFY_LOG_{kind.upper()}")
        data = await in_thread(lambda: call_for_bytes(lib.jiffy_sandbox_log, self._handle, number))
        return data.decode(errors="replace")

    async def stop(self) -> None:
        """Ends the VM, even a kept one, and closes this object."""
        if self._started and self._started.is_open:
            await in_thread(lambda: self._discard(self._handle))

    def _release(self) -> None:
        try:
            if self._has_writes:  # stopping writes them out too, but cannot tell of a failure
                with contextlib.suppress(StateError):
                    call(lib.jiffy_sandbox_sync, self._handle.pointer)
        finally:
            self._handle.close(None if self._is_kept else lib.jiffy_sandbox_stop)

    async def close(self) -> None:
        """Ends the VM, unless it is a kept one. All that it wrote outside volumes is discarded."""
        if self._started and self._started.is_open:
            await in_thread(self._release)
