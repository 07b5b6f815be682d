"""Machines at rest: making, storing and moving them."""

import queue
from collections.abc import Awaitable, Callable
from typing import cast

from . import _interpreter as interpreter
from . import _values as values
from ._cell import Cell
from ._compatibility import Self, Unpack
from ._library import Handle, Pointer, call, call_for_names, ffi, lib
from ._sandbox import AsyncSandbox
from ._source import SnapshotBase, open_snapshot, snapshot_handle
from ._values import Items, Path, Struct
from ._waiting import in_thread, outcome, promise, start_thread
from .errors import CommandError, SetupError
from .options import (
    CloneOptions,
    Command,
    SnapshotOptions,
    clone_struct,
    command_struct,
    machine_struct,
)
from .results import Output

_WARM_SECONDS = 300


async def _make(
    name: bytes, machine: Struct, set_up: Callable[[AsyncSandbox], Awaitable[None]]
) -> Handle:
    """The library works in a thread, and lends the booted machine to this caller meanwhile."""
    lent = promise()  # a Handle, or None if the boot failed
    verdict: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def lend(_context: Pointer, pointer: Pointer) -> bool:
        returned: queue.SimpleQueue[Pointer] = queue.SimpleQueue()
        handle = Handle(pointer, returned.put, "snapshot's machine")
        lent.set_result(handle)
        goes_on = verdict.get()
        handle.close(None if goes_on else lib.jiffy_sandbox_stop)
        returned.get()  # until no call is using it
        return goes_on

    def work() -> Handle:
        machine.fields.on_boot = _kept = ffi.callback("bool(void *, jiffy_sandbox *)", lend)
        try:
            return snapshot_handle(call(lib.jiffy_snapshot_create, name, machine.fields))
        finally:
            if not lent.done():
                lent.set_result(None)

    made = start_thread(work)
    try:
        if handle := await outcome(lent):
            await set_up(AsyncSandbox._around(handle))
    except BaseException:
        verdict.put(False)
        if lent.done():  # so that the name is free again when the caller hears of it
            await in_thread(made.exception)
        raise
    verdict.put(True)
    try:
        return await outcome(made)
    except BaseException:  # nothing stops the library from here on, so wait, and undo its work
        await in_thread(lambda: made.exception() or lib.jiffy_snapshot_remove(name, ffi.NULL))
        raise


class AsyncSnapshot(SnapshotBase):
    """A stored machine, with its memory, processes and disk. This opens the one of that name."""

    def __init__(self, name: str) -> None:
        self._handle = open_snapshot(name)

    @classmethod
    def _around(cls, handle: Handle) -> Self:
        snapshot = cls.__new__(cls)
        snapshot._handle = handle
        return snapshot

    @classmethod
    async def create(
        cls,
        name: str,
        image: str = "default",
        *,
        setup: Command | Callable[[AsyncSandbox], Awaitable[object]] | None = None,
        modules: Items | None = None,
        warm: Command | None = None,
        timeout: float | None = None,
        on_output: Callable[[Output], object] | None = None,
        **options: Unpack[SnapshotOptions],
    ) -> Self:
        """Boots an image, runs `setup`, imports `modules` for run_code, and saves the machine.

        `setup` is a command, or a function that takes the sandbox. `warm` is a typical call, whose
        memory clones load ahead. `timeout` is for each command. The network and the volumes are
        for this call only.
        """
        values.refuse_unknown(options, SnapshotOptions.__optional_keys__)
        key = values.encode("name", name)
        imports = interpreter.imports(modules)
        clone = clone_struct(cast(CloneOptions, options))
        machine = machine_struct(image, options, clone)
        machine.fields.network, machine.fields.volumes = clone.fields.network, clone.fields.volumes
        if setup is not None and not callable(setup):
            command_struct(setup, timeout, {})  # refused before the boot, if at all
        if warm is not None:
            machine.fields.warm = machine.keep(command_struct(warm, timeout or _WARM_SECONDS, {}))
        elif imports is not None:
            cell = Cell("0", _WARM_SECONDS, {})
            cell.command.fields.input = cell.command.buffer(cell.request)
            cell.command.fields.input_size = len(cell.request)
            machine.fields.warm = machine.keep(cell.command)

        async def set_up(sandbox: AsyncSandbox) -> None:
            if callable(setup):
                await setup(sandbox)
            elif setup is not None:
                try:
                    (await sandbox.run(setup, timeout=timeout, on_output=on_output)).check()
                except CommandError as error:
                    raise SetupError(f"cannot set {name!r} up: {error}") from error
            if imports is not None:
                await interpreter.prepare(sandbox, imports)

        return cls._around(await _make(key, machine, set_up))

    @classmethod
    async def load(cls, name: str, path: Path) -> Self:
        """Stores an exported snapshot under this name, checking every byte."""
        arguments = values.encode("name", name), values.encode("a path", path)
        load = lib.jiffy_snapshot_import
        return cls._around(await in_thread(lambda: snapshot_handle(call(load, *arguments))))

    @staticmethod
    def names() -> list[str]:
        return call_for_names(lib.jiffy_snapshot_list)

    @staticmethod
    async def remove(name: str) -> None:
        """Open snapshots and running clones go on."""
        key = values.encode("name", name)
        await in_thread(lambda: call(lib.jiffy_snapshot_remove, key))

    async def export(self, path: Path) -> None:
        """Writes one file with all that the snapshot needs."""
        target = values.encode("a path", path)
        await in_thread(lambda: call(lib.jiffy_snapshot_export, self._handle.pointer, target))

    async def verify(self) -> None:
        """Raises DamagedError unless every stored byte is right."""
        await in_thread(lambda: call(lib.jiffy_snapshot_verify, self._handle.pointer))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
