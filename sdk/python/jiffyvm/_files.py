"""The files of a sandbox. Carries guest-controlled bytes: their contents and names."""

import builtins
import errno
import functools
import logging
from typing import Literal

from . import _values as values
from ._library import Handle, Pointer, call, call_for_bytes, ffi, lib, text
from ._values import Items, Path, Size, Struct
from ._waiting import in_thread, until_cancelled
from .errors import JiffyError
from .results import Change, FileInfo

_NO_SUCH_PATH = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EACCES)
_TYPES: dict[int, Literal["file", "folder", "symlink", "other"]] = {
    lib.JIFFY_FILE_REGULAR: "file",
    lib.JIFFY_FILE_FOLDER: "folder",
    lib.JIFFY_FILE_SYMLINK: "symlink",
}

_CHANGES: dict[int, Literal["added", "changed", "deleted"]] = {
    lib.JIFFY_CHANGE_ADDED: "added",
    lib.JIFFY_CHANGE_CHANGED: "changed",
    lib.JIFFY_CHANGE_DELETED: "deleted",
}


def _describe(info: Pointer, name: str) -> FileInfo:
    kind, modified = _TYPES.get(info.type, "other"), info.modified + info.modified_ns / 1e9
    return FileInfo(name, kind, info.size, info.mode, info.uid, info.gid, modified)


@functools.cache
def _note_logger() -> Pointer:
    def log(_context: Pointer, note: Pointer) -> None:
        logging.getLogger("jiffyvm").warning("%s", text(note))

    return ffi.callback("void(void *, const char *)", log)


class AsyncFiles:
    """A sandbox's `files`. These act as root, and give new files to the image's user."""

    def __init__(self, sandbox: Handle, user: str | None = None) -> None:
        self._sandbox = sandbox
        self._user = user

    def as_user(self, user: str = "") -> "AsyncFiles":
        """The same files with the permissions of USER[:GROUP], by default the image's user."""
        return AsyncFiles(self._sandbox, user)

    def _options(self, kind: str) -> Struct:
        options = Struct(kind)
        options.fields.as_user = options.text("user", self._user)
        return options

    async def _call(self, function: Pointer, path: Path, *arguments: object) -> Pointer:
        name, options = values.encode("a path", path), self._options("jiffy_file_options *")
        return await in_thread(
            lambda: call(function, self._sandbox.pointer, name, *arguments, options.fields)
        )

    async def read_bytes(self, path: Path, *, limit: Size | None = None) -> bytes:
        """Raises LimitError for a file over `limit`, by default 1 GiB."""
        name, options = values.encode("a path", path), self._options("jiffy_file_options *")
        most = values.size("limit", limit)

        def read(sandbox: Pointer, size: Pointer, error: Pointer) -> Pointer:
            return lib.jiffy_file_read_with(sandbox, name, most, size, options.fields, error)

        return await in_thread(lambda: call_for_bytes(read, self._sandbox))

    async def read(self, path: Path, *, limit: Size | None = None) -> str:
        """As UTF-8. Raises UnicodeDecodeError for anything else."""
        return (await self.read_bytes(path, limit=limit)).decode()

    async def write(self, path: Path, data: str | bytes, *, mode: int | None = None) -> None:
        """Creates missing folders. By default, a new file gets 0o644 and an old one its own."""
        data = values.content("write", data)
        await self._call(
            lib.jiffy_file_write_with, path, data, len(data), values.count("mode", mode, 12)
        )

    async def stat(self, path: Path) -> FileInfo:
        """Describes a symbolic link itself."""
        info = ffi.gc(await self._call(lib.jiffy_file_stat_with, path), lib.jiffy_free)
        return _describe(info, str(path).rstrip("/").rpartition("/")[2])

    async def exists(self, path: Path) -> bool:
        """Raises only if the sandbox cannot answer."""
        try:
            await self.stat(path)
        except JiffyError as error:
            if error.errno in _NO_SUCH_PATH:
                return False
            raise
        return True

    async def list(self, path: Path = ".") -> builtins.list[FileInfo]:
        """Sorted by name."""
        listing = ffi.gc(await self._call(lib.jiffy_file_list_with, path), lib.jiffy_free)
        entries: builtins.list[FileInfo] = []
        while info := listing[len(entries)]:
            entries.append(_describe(info, text(info.name)))
        return entries

    async def remove(self, path: Path) -> None:
        """A folder goes with all that is in it."""
        await self._call(lib.jiffy_file_remove_with, path)

    def _copy_options(
        self, exclude: Items | None, timeout: float | None, delete: bool = False
    ) -> Struct:
        options = self._options("jiffy_copy_options *")
        options.fields.exclude = options.texts("exclude", values.items("exclude", exclude))
        options.fields.timeout_ms = values.thousandths("timeout", timeout)
        options.fields.flags = lib.JIFFY_COPY_DELETE if delete else 0
        options.fields.on_note = _note_logger()
        return options

    async def _copy(self, function: Pointer, options: Struct, *paths: Path) -> Pointer:
        names = [values.encode("a path", path) for path in paths]
        return await until_cancelled(
            lambda: call(function, self._sandbox.pointer, *names, options.fields)
        )

    async def upload(
        self,
        source: Path,
        destination: Path,
        *,
        user: str | None = None,
        timeout: float | None = None,
        exclude: Items | None = None,
        delete: bool = False,
    ) -> None:
        """Copies a file or a tree from the host, as cp -r would.

        `exclude` has patterns to leave alone. `delete` removes what the source does not have.
        """
        options = self._copy_options(exclude, timeout, delete)
        options.fields.user = options.text("user", user)
        await self._copy(lib.jiffy_copy_in, options, source, destination)

    async def download(
        self,
        source: Path,
        destination: Path,
        *,
        limit: Size | None = None,
        timeout: float | None = None,
        exclude: Items | None = None,
        delete: bool = False,
    ) -> None:
        """Copies a file or a tree to the host. Nothing is written outside the destination."""
        options = self._copy_options(exclude, timeout, delete)
        options.fields.size_limit = values.size("limit", limit)
        await self._copy(lib.jiffy_copy_out, options, source, destination)

    async def diff(
        self, path: Path, *, exclude: Items | None = None, timeout: float | None = None
    ) -> builtins.list[Change]:
        """What differs from the host's folder, at or below this path in an overlay."""
        found = await self._copy(lib.jiffy_sandbox_diff, self._copy_options(exclude, timeout), path)
        listing = ffi.gc(found, lib.jiffy_free)
        changes: builtins.list[Change] = []
        while change := listing[len(changes)]:
            changes.append(Change(_CHANGES[change.kind], text(change.path)))
        return changes

    async def apply(
        self,
        path: Path,
        *,
        exclude: Items | None = None,
        limit: Size | None = None,
        timeout: float | None = None,
    ) -> None:
        """Makes those changes to the host's folder, but for git's hooks and configuration."""
        options = self._copy_options(exclude, timeout)
        options.fields.size_limit = values.size("limit", limit)
        await self._copy(lib.jiffy_sandbox_apply, options, path)
