"""Running VMs and stored ones. Each kind is made from the other, so they share a module."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from typing import Any, Literal, cast

from . import _interpreter as interpreter
from . import _values as values
from ._cell import Cell
from ._commands import Commands
from ._compatibility import Self, Unpack
from ._library import Handle, Pointer, call, call_for_bytes, call_for_names, ffi, lib, text, texts
from ._making import make_snapshot
from ._source import SnapshotBase, Source, open_snapshot, snapshot_handle
from ._values import Items, Path, Size, Struct
from ._waiting import Cancellation, in_thread, outcome, start_thread, until_cancelled
from .errors import CommandError, InvalidError, NotFoundError, SetupError, StateError
from .options import (
    FOREVER,
    CloneOptions,
    Command,
    SandboxOptions,
    Secret,
    SnapshotOptions,
    UpdateOptions,
    assignments,
    clone_struct,
    command_struct,
    import_struct,
    machine_struct,
    secret_structs,
    update_struct,
)
from .results import Output, Port, Statistics

_WARM_SECONDS = 300


def sandbox_handle(pointer: Pointer) -> Handle:
    return Handle(pointer, lib.jiffy_sandbox_close, "sandbox")


def _writes_volumes(clone: Struct | None) -> bool:
    volumes = texts(clone.fields.volumes) if clone and clone.fields.volumes else []
    return not all(volume.endswith(":ro") for volume in volumes)


class AsyncSandbox(Commands):
    """A VM of its own, cloned from a snapshot or an image. `async with` or `await` starts it.

    `modules` are imported for run_code. With a `name`, it is a kept sandbox, which outlives this
    object and this program until `stop`.
    """

    _has_writes = False
    _imports: str | None = None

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

    @classmethod
    def _around(cls, handle: Handle, clone: Struct | None = None) -> Self:
        sandbox = cls.__new__(cls)
        sandbox._started = handle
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
            cancellation = Cancellation()
            starting = start_thread(cancellation.covering(self._clone))
            try:
                self._started = await outcome(starting, None if self._is_kept else self._discard)
            except BaseException:
                cancellation.trigger()
                if self._is_kept:  # which would outlive a program that ends now
                    await in_thread(
                        lambda: starting.exception() or self._discard(starting.result())
                    )
                raise
            try:
                if self._imports is not None:
                    await self._prepare_interpreter(self._imports)
            except BaseException:
                await self.stop()
                raise
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def fork(self, name: str | None = None, **options: Unpack[CloneOptions]) -> AsyncSandbox:
        """A copy of memory, processes and disk. It has this one's options, but for those given.

        With a `name`, the copy is a kept sandbox.
        """
        values.refuse_unknown(options, CloneOptions.__optional_keys__)
        key = None if name is None else values.encode("name", name)
        clone = Struct("jiffy_sandbox_options *")
        child = AsyncSandbox.__new__(AsyncSandbox)
        child._is_kept = key is not None

        def work() -> Handle:
            pointer = self._handle.pointer  # held, since the inherited options go with it
            try:
                call(lib.jiffy_sandbox_get_options, pointer, clone.fields)
                if key is None:  # only a kept one can hibernate
                    clone.fields.on_lifetime = clone.fields.on_idle = lib.JIFFY_AT_LIMIT_DEFAULT
                clone_struct(options, clone)
                if key is None:
                    return sandbox_handle(call(lib.jiffy_sandbox_fork, pointer, clone.fields))
                return sandbox_handle(call(lib.jiffy_kept_fork, key, pointer, clone.fields))
            finally:
                del pointer

        child._started = await until_cancelled(work, child._discard)
        child._has_writes = _writes_volumes(clone)
        return child

    async def checkpoint(self, name: str | None = None) -> AsyncSnapshot:
        """Saves the sandbox, which goes on. Without a name, nothing stays on the host's disk."""
        key = ffi.NULL if name is None else values.encode("name", name)
        save = lib.jiffy_sandbox_checkpoint
        handle = await until_cancelled(
            lambda: snapshot_handle(call(save, self._handle.pointer, key))
        )
        return AsyncSnapshot._around(handle)

    async def save_image(
        self,
        name: str,
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        user: str | None = None,
        entrypoint: Sequence[str] | None = None,
        command: Sequence[str] | None = None,
    ) -> None:
        """Stores the root disk as an image. What is not given stays as in the sandbox's image."""
        key, settings = values.encode("name", name), Struct("jiffy_image_settings *")
        fields = settings.fields
        if env is not None:
            fields.environment = settings.texts("env", assignments(env))
        for field, words in ("entrypoint", entrypoint), ("command", command):
            if words is not None:
                setattr(fields, field, settings.texts(field, values.items(field, words)))
        fields.folder, fields.user = settings.text("cwd", cwd), settings.text("user", user)
        save = lib.jiffy_sandbox_save_image
        await until_cancelled(lambda: call(save, self._handle.pointer, key, settings.fields))

    async def update(self, **options: Unpack[UpdateOptions]) -> None:
        """Changes what is given. `allow` replaces the list, and cuts off what it does not allow.

        `lifetime` and `idle_timeout` count from now, and math.inf lifts them. `publish`, `labels`
        and `env` add to what is there, and a label with an empty value is removed.
        """
        update = update_struct(options)
        await in_thread(lambda: call(lib.jiffy_sandbox_update, self._handle.pointer, update.fields))

    async def hibernate(self) -> None:
        """Puts a kept sandbox on the disk, with its processes. Any use wakes it."""
        await in_thread(lambda: call(lib.jiffy_sandbox_hibernate, self._handle.pointer))

    async def wake(self, secrets: Mapping[str, Secret] | None = None) -> None:
        """Secrets are never stored. Give them again, unless this object has had them before."""
        owner = Struct("jiffy_network_options *")
        owner.fields.secrets = secret_structs(owner, secrets or {})
        wake = lib.jiffy_sandbox_wake
        await in_thread(lambda: call(wake, self._handle.pointer, owner.fields.secrets))

    async def pause(self) -> None:
        await in_thread(lambda: call(lib.jiffy_sandbox_pause, self._handle.pointer))

    async def resume(self) -> None:
        await in_thread(lambda: call(lib.jiffy_sandbox_resume, self._handle.pointer))

    async def reset(self) -> None:
        """Takes it back to its snapshot, in the same monitor. Commands under way are cut off.

        A monitor that a guest has taken over stays so, and sees whatever follows.
        """
        await in_thread(lambda: call(lib.jiffy_sandbox_reset, self._handle.pointer))
        if self._imports is not None:
            await self._prepare_interpreter(self._imports)

    async def check(self) -> None:
        """If the VM has ended, raises the reason."""
        await in_thread(lambda: call(lib.jiffy_sandbox_check, self._handle.pointer))

    def _figures(self) -> Pointer:
        found = Struct("jiffy_statistics *").fields
        call(lib.jiffy_sandbox_statistics, self._handle.pointer, found)
        return found

    async def statistics(self) -> Statistics:
        """It wakes no sandbox."""
        found = await in_thread(self._figures)
        names = (each.name for each in dataclasses.fields(Statistics))
        figures = {name: getattr(found, name) for name in names if name != "lifetime_left"}
        if found.lifetime_left_ms != FOREVER:
            figures["lifetime_left"] = found.lifetime_left_ms / 1000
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
                    if not (self._is_kept and self._figures().hibernated):
                        call(lib.jiffy_sandbox_sync, self._handle.pointer)
        finally:
            self._handle.close(None if self._is_kept else lib.jiffy_sandbox_stop)

    async def close(self) -> None:
        """Ends the VM, unless it is a kept one. All that it wrote outside volumes is discarded."""
        if self._started and self._started.is_open:
            await in_thread(self._release)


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
        base: str | None = None,
        modules: Items | None = None,
        warm: Command | None = None,
        timeout: float | None = None,
        on_output: Callable[[Output], object] | None = None,
        **options: Unpack[SnapshotOptions],
    ) -> Self:
        """Boots an image, runs `setup`, imports `modules` for run_code, and saves the machine.

        `setup` is a command, or a function that takes the sandbox. `warm` is a typical call, whose
        memory clones load ahead. `timeout` is for each command. The network and the volumes are
        for this call only. `base` names a snapshot to go on from, in place of booting an image.
        """
        values.refuse_unknown(options, SnapshotOptions.__optional_keys__)
        key = values.encode("name", name)
        imports = interpreter.imports(modules)
        clone = clone_struct(cast(CloneOptions, options))
        machine = machine_struct(image, options, clone)
        machine.fields.network, machine.fields.volumes = clone.fields.network, clone.fields.volumes
        if base is not None:
            machine.fields.base = machine.text("base", base)
            if image == "default":
                machine.fields.image = ffi.NULL
        if setup is not None and not callable(setup):
            command_struct(setup, timeout, {})  # refused before the boot, if at all
        if warm is not None:
            machine.fields.warm = machine.keep(command_struct(warm, timeout or _WARM_SECONDS, {}))
        elif imports is not None:
            cell = Cell("0", _WARM_SECONDS, {})
            cell.command.fields.input = cell.command.buffer(cell.request)
            cell.command.fields.input_size = len(cell.request)
            machine.fields.warm = machine.keep(cell.command)

        async def set_up(machine: Handle) -> None:
            sandbox = AsyncSandbox._around(machine)
            if callable(setup):
                await setup(sandbox)
            elif setup is not None:
                try:
                    (await sandbox.run(setup, timeout=timeout, on_output=on_output)).check()
                except CommandError as error:
                    raise SetupError(f"cannot set {name!r} up: {error}") from error
            if imports is not None:
                await sandbox._prepare_interpreter(imports)

        return cls._around(await make_snapshot(key, machine, set_up))

    @classmethod
    async def load(
        cls,
        name: str,
        path: Path,
        *,
        limit: Size | None = None,
        unsafe_without: Items | None = None,
    ) -> Self:
        """Stores an exported snapshot under this name. It may unpack to `limit`, or else 32 GiB."""
        arguments = values.encode("name", name), values.encode("a path", path)
        options = import_struct(limit, unsafe_without)

        def work() -> Handle:
            return snapshot_handle(call(lib.jiffy_snapshot_import_with, *arguments, options.fields))

        return cls._around(await until_cancelled(work))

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

    async def preload(self) -> bool:
        """Makes its clones start sooner, at the cost of memory. False if the host cannot."""
        return bool(await in_thread(lambda: lib.jiffy_snapshot_preload(self._handle.pointer)))

    async def verify(self) -> None:
        """Raises DamagedError unless every stored byte is right."""
        await in_thread(lambda: call(lib.jiffy_snapshot_verify, self._handle.pointer))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
