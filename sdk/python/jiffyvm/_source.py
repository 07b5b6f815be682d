"""Finds the snapshot that a sandbox or a pool is to clone."""

from . import _values as values
from ._library import Handle, Pointer, call, lib, pairs, text, texts
from .errors import InvalidError, NotFoundError
from .options import SandboxOptions, clone_struct, machine_struct
from .results import SnapshotInfo


def snapshot_handle(pointer: Pointer) -> Handle:
    return Handle(pointer, lib.jiffy_snapshot_close, "snapshot")


def open_snapshot(name: str) -> Handle:
    return snapshot_handle(call(lib.jiffy_snapshot_open, values.encode("a name", name)))


class SnapshotBase:
    """What Snapshot and AsyncSnapshot share. Sandboxes and pools of both kinds take either."""

    _handle: Handle

    @property
    def info(self) -> SnapshotInfo:
        pointer = self._handle.pointer  # held, since the description goes with it
        info = lib.jiffy_snapshot_describe(pointer)
        return SnapshotInfo(
            text(info.name),
            text(info.image),
            info.cpus,
            info.memory_size,
            info.disk_size,
            info.stored_size,
            info.created,
            texts(info.entrypoint),
            texts(info.command),
            pairs(info.environment),
            text(info.folder),
            text(info.user),
            info.checksum,
        )

    @property
    def name(self) -> str:
        return self.info.name

    def close(self) -> None:
        """Its clones and pools go on."""
        self._handle.close()


class Source:
    """A snapshot, the name of one, or else the name of an image; and the options of its clones."""

    def __init__(self, source: str | SnapshotBase, options: SandboxOptions) -> None:
        values.refuse_unknown(options, SandboxOptions.__optional_keys__)
        if not isinstance(source, str | SnapshotBase):
            raise TypeError(f"a source is a name or a Snapshot, not {type(source).__name__}")
        self.clone = clone_struct(options)
        self._source = source
        self._machine = machine_struct(
            source if isinstance(source, str) else "", options, self.clone
        )

    def of_image(self) -> Handle:
        try:
            return snapshot_handle(call(lib.jiffy_snapshot_of_image, self._machine.fields))
        except NotFoundError as error:
            raise NotFoundError(f"there is no snapshot {self._source!r}, and {error}") from None

    def find(self) -> Handle:
        """This may boot an image."""
        wanted = self._machine.fields
        if isinstance(self._source, SnapshotBase):
            handle = self._source._handle
        else:
            try:
                handle = open_snapshot(self._source)
            except NotFoundError:
                return self.of_image()
        if field := text(lib.jiffy_snapshot_conflict(handle.pointer, wanted)):
            option = "memory" if field == "memory_size" else field
            raise InvalidError(f"a snapshot's {option} is fixed; choose it in Snapshot.create")
        return handle
