"""The blocking classes. Each finishes the coroutines of its Async counterpart."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from ._compatibility import Self, Unpack
from ._files import AsyncFiles
from ._pool import AsyncPool
from ._process import AsyncProcess
from ._sandbox import AsyncSandbox, AsyncSnapshot
from ._source import SnapshotBase
from ._values import Items, Path, Size
from ._waiting import blocking, finish
from ._watcher import AsyncWatcher
from .options import (
    CloneOptions,
    Command,
    CommandOptions,
    OutputOptions,
    SandboxOptions,
    SnapshotOptions,
)
from .results import FileEvent, Output

Core = TypeVar("Core")


class _Blocking(Generic[Core]):
    _core: Core

    @classmethod
    def _around(cls, core: Core) -> Self:
        made = cls.__new__(cls)
        made._core = core
        return made


class Watcher(_Blocking[AsyncWatcher]):
    """What `files.watch` returns. Iterate over it for the changes, from one thread at a time."""

    next = blocking(AsyncWatcher.next)

    def close(self) -> None:
        self._core.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> FileEvent:
        return finish(self._core.__anext__())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Files(_Blocking[AsyncFiles]):
    """A sandbox's `files`. These act as root, and give new files to the image's user."""

    read = blocking(AsyncFiles.read)
    read_bytes = blocking(AsyncFiles.read_bytes)
    read_range = blocking(AsyncFiles.read_range)
    write = blocking(AsyncFiles.write)
    append = blocking(AsyncFiles.append)
    mkdir = blocking(AsyncFiles.mkdir)
    rename = blocking(AsyncFiles.rename)
    resolve = blocking(AsyncFiles.resolve)
    stat = blocking(AsyncFiles.stat)
    exists = blocking(AsyncFiles.exists)
    list = blocking(AsyncFiles.list)
    remove = blocking(AsyncFiles.remove)
    upload = blocking(AsyncFiles.upload)
    download = blocking(AsyncFiles.download)
    upload_tar = blocking(AsyncFiles.upload_tar)
    download_tar = blocking(AsyncFiles.download_tar)
    diff = blocking(AsyncFiles.diff)
    apply = blocking(AsyncFiles.apply)

    def watch(self, path: Path, *, recursive: bool = True) -> Watcher:
        """Returns once the guest is watching the folder, by default with all below it."""
        return Watcher._around(finish(self._core.watch(path, recursive=recursive)))

    def as_user(self, user: str = "") -> Files:
        """The same files with the permissions of USER[:GROUP], by default the image's user."""
        return Files._around(self._core.as_user(user))


class Process(_Blocking[AsyncProcess]):
    """What `spawn` returns. Iterate over it for output as it comes, and `wait` for the result.

    Leaving its `with` block kills the command. One thread at a time may iterate or wait.
    """

    started = blocking(AsyncProcess.started)
    wait = blocking(AsyncProcess.wait)
    poll = blocking(AsyncProcess.poll)
    drain = blocking(AsyncProcess.drain)
    close = blocking(AsyncProcess.close)

    def write(self, data: str | bytes) -> None:
        """Never waits. What the command has no room for is sent while you iterate or wait."""
        self._core.write(data)

    def close_input(self) -> None:
        self._core.close_input()

    def send_signal(self, number: int) -> None:
        """To the command's process group."""
        self._core.send_signal(number)

    def kill(self) -> None:
        """Ends the command and all its descendants."""
        self._core.kill()

    def resize(self, rows: int, columns: int) -> None:
        self._core.resize(rows, columns)

    def detach(self) -> None:
        """Lets the command go on, with its input ended and its output in the sandbox's log."""
        self._core.detach()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Output:
        try:
            return finish(self._core.__anext__())
        except StopAsyncIteration:
            raise StopIteration from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Sandbox(_Blocking[AsyncSandbox]):
    """A VM of its own, cloned from a snapshot or an image.

    `modules` are imported for run_code. With a `name`, it is a kept sandbox, which outlives this
    object and this program until `stop`.
    """

    def __init__(
        self,
        source: str | SnapshotBase = "default",
        *,
        modules: Items | None = None,
        name: str | None = None,
        **options: Unpack[SandboxOptions],
    ) -> None:
        self._core = finish(
            AsyncSandbox(source, modules=modules, name=name, **options).__aenter__()
        )

    names = staticmethod(AsyncSandbox.names)
    run = blocking(AsyncSandbox.run)
    run_code = blocking(AsyncSandbox.run_code)
    close_context = blocking(AsyncSandbox.close_context)
    processes = blocking(AsyncSandbox.processes)
    send_signal = blocking(AsyncSandbox.send_signal)
    save_image = blocking(AsyncSandbox.save_image)
    update = blocking(AsyncSandbox.update)
    hibernate = blocking(AsyncSandbox.hibernate)
    wake = blocking(AsyncSandbox.wake)
    pause = blocking(AsyncSandbox.pause)
    resume = blocking(AsyncSandbox.resume)
    reset = blocking(AsyncSandbox.reset)
    check = blocking(AsyncSandbox.check)
    statistics = blocking(AsyncSandbox.statistics)
    log = blocking(AsyncSandbox.log)
    stop = blocking(AsyncSandbox.stop)
    close = blocking(AsyncSandbox.close)

    @classmethod
    def attach(cls, name: str) -> Self:
        """Reaches a kept sandbox, which `jiffy start` may have started."""
        return cls._around(finish(AsyncSandbox.attach(name)))

    @property
    def id(self) -> str:
        return self._core.id

    @property
    def files(self) -> Files:
        return Files._around(self._core.files)

    def spawn(
        self,
        command: Command,
        *,
        stdin: bool = False,
        hold_input: bool = False,
        timeout: float | None = None,
        **options: Unpack[CommandOptions],
    ) -> Process:
        """Starts a command. With `stdin`, its input stays open for `write`.

        With `hold_input` it stays so after `detach` too, for whoever calls `process` later.
        """
        starting = self._core.spawn(
            command, stdin=stdin, hold_input=hold_input, timeout=timeout, **options
        )
        return Process._around(finish(starting))

    def process(
        self, id: int, *, stdin: bool = False, replay: bool = True, **options: Unpack[OutputOptions]
    ) -> Process:
        """Attaches to a listed command, whichever program started it. Closing this leaves it be.

        With `replay`, the output begins with the last 64 KiB that the command has written.
        """
        return Process._around(
            finish(self._core.process(id, stdin=stdin, replay=replay, **options))
        )

    def connect(self, port: int) -> Process:
        """A connection to a server on the guest's loopback address, which needs no network.

        `write` sends, and iterating receives. If nothing listens there, that raises GuestError.
        """
        return Process._around(finish(self._core.connect(port)))

    def follow_log(self) -> Process:
        """Iterate over it for `log()`, and for all that is added to that."""
        return Process._around(finish(self._core.follow_log()))

    def fork(self, name: str | None = None, **options: Unpack[CloneOptions]) -> Sandbox:
        """A copy of memory, processes and disk. It has this one's options, but for those given.

        With a `name`, the copy is a kept sandbox.
        """
        return Sandbox._around(finish(self._core.fork(name, **options)))

    def checkpoint(self, name: str | None = None) -> Snapshot:
        """Saves the sandbox, which goes on. Without a name, nothing stays on the host's disk."""
        return Snapshot._around(finish(self._core.checkpoint(name)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Pool(_Blocking[AsyncPool]):
    """Gives each call a VM of its own. Any number of threads may share it.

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
        core = AsyncPool(
            source, size, max_vms=max_vms, wait=wait, reuse=reuse, modules=modules, **options
        )
        self._core = finish(core.__aenter__())

    run = blocking(AsyncPool.run)
    run_code = blocking(AsyncPool.run_code)
    close = blocking(AsyncPool.close)

    @property
    def ready(self) -> int:
        """How many clones are waiting."""
        return self._core.ready

    def take(self) -> Sandbox:
        """A clone for several calls. Close it to make room for another."""
        return Sandbox._around(finish(self._core.take()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Snapshot(_Blocking[AsyncSnapshot], SnapshotBase):
    """A stored machine, with its memory, processes and disk. This opens the one of that name."""

    def __init__(self, name: str) -> None:
        self._core = AsyncSnapshot(name)
        self._handle = self._core._handle

    @classmethod
    def _around(cls, core: AsyncSnapshot) -> Self:
        snapshot = super()._around(core)
        snapshot._handle = core._handle
        return snapshot

    names = staticmethod(AsyncSnapshot.names)
    export = blocking(AsyncSnapshot.export)
    preload = blocking(AsyncSnapshot.preload)
    verify = blocking(AsyncSnapshot.verify)

    @classmethod
    def create(
        cls,
        name: str,
        image: str = "default",
        *,
        setup: Command | Callable[[Sandbox], object] | None = None,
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

        async def lend(core: AsyncSandbox) -> None:
            assert callable(setup)
            setup(Sandbox._around(core))

        making = AsyncSnapshot.create(
            name,
            image,
            setup=lend if callable(setup) else setup,
            base=base,
            modules=modules,
            warm=warm,
            timeout=timeout,
            on_output=on_output,
            **options,
        )
        return cls._around(finish(making))

    @classmethod
    def load(
        cls,
        name: str,
        path: Path,
        *,
        limit: Size | None = None,
        unsafe_without: Items | None = None,
    ) -> Self:
        """Stores an exported snapshot under this name. It may unpack to `limit`, or else 32 GiB."""
        loading = AsyncSnapshot.load(name, path, limit=limit, unsafe_without=unsafe_without)
        return cls._around(finish(loading))

    @staticmethod
    def remove(name: str) -> None:
        """Open snapshots and running clones go on."""
        finish(AsyncSnapshot.remove(name))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
