"""The files of a sandbox. Carries guest-controlled bytes: their contents and names."""

import builtins
import errno
import functools
import itertools
import logging
from typing import IO, Literal

from . import _values as values
from ._library import Handle, Pointer, call, call_for_bytes, entries, ffi, lib, text
from ._values import Items, Path, Size, Struct
from ._waiting import in_thread, until_cancelled
from ._watcher import AsyncWatcher
from .errors import InvalidError, JiffyError, LimitError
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

    async def read_range(self, path: Path, offset: int, length: int) -> bytes:
        """There are fewer than `length` bytes only at the file's end."""
        name, options = values.encode("a path", path), self._options("jiffy_file_options *")
        if offset < 0 or length < 0:
            raise InvalidError("offset and length cannot be negative")
        span = (
            values.count("offset", offset or None, 63),
            values.count("length", length or None, 63),
        )

        def read(sandbox: Pointer, size: Pointer, error: Pointer) -> Pointer:
            return lib.jiffy_file_read_range(sandbox, name, *span, size, options.fields, error)

        return await in_thread(lambda: call_for_bytes(read, self._sandbox))

    async def write(self, path: Path, data: str | bytes, *, mode: int | None = None) -> None:
        """Creates missing folders. By default, a new file gets 0o644 and an old one its own."""
        data = values.content("write", data)
        await self._call(
            lib.jiffy_file_write_with, path, data, len(data), values.count("mode", mode, 12)
        )

    async def append(self, path: Path, data: str | bytes) -> None:
        """As `write`, but after what the file holds."""
        data = values.content("append", data)
        await self._call(lib.jiffy_file_append, path, data, len(data))

    async def mkdir(self, path: Path, *, mode: int | None = None, exist_ok: bool = False) -> None:
        """Creates missing parents too. The mode is 0o755 by default."""
        try:
            await self._call(lib.jiffy_file_make_folder, path, values.count("mode", mode, 12))
        except FileExistsError:
            if not exist_ok or (await self.stat(await self.resolve(path))).type != "folder":
                raise

    async def rename(self, path: Path, new_path: Path) -> None:
        """Creates missing folders, and replaces a file that has the new name."""
        await self._call(lib.jiffy_file_rename, path, values.encode("a path", new_path))

    async def resolve(self, path: Path) -> str:
        """The absolute path, with no symbolic link in it."""
        return text(ffi.gc(await self._call(lib.jiffy_file_resolve, path), lib.jiffy_free))

    async def watch(self, path: Path, *, recursive: bool = True) -> AsyncWatcher:
        """Returns once the guest is watching the folder, by default with all below it."""
        name, options = values.encode("a path", path), self._options("jiffy_file_options *")
        flags = lib.JIFFY_WATCH_TREE if recursive else 0

        def begin() -> AsyncWatcher:
            pointer = call(lib.jiffy_file_watch, self._sandbox.pointer, name, flags, options.fields)
            return AsyncWatcher(Handle(pointer, lib.jiffy_watch_close, "watcher"))

        return await in_thread(begin)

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

    async def list(self, path: Path = ".", *, limit: int | None = None) -> builtins.list[FileInfo]:
        """Sorted by name. Raises LimitError for a folder with more than `limit` entries."""
        most = values.count("limit", limit)
        listing = ffi.gc(await self._call(lib.jiffy_file_list_with, path), lib.jiffy_free)
        if most and any(itertools.islice(entries(listing), most, None)):
            raise LimitError(f"the folder has more than {most} entries")
        return [_describe(info, text(info.name)) for info in entries(listing)]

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

    async def upload_tar(
        self,
        archive: IO[bytes],
        destination: Path,
        *,
        user: str | None = None,
        mode: int | None = None,
        keep_owners: bool = False,
        timeout: float | None = None,
    ) -> None:
        """Unpacks a tar stream into a folder. It reads the descriptor of an open file or pipe.

        `mode` is for all that it brings. With `keep_owners`, the archive's own are used.
        """
        options, name = self._copy_options(None, timeout), values.encode("a path", destination)
        options.fields.user = options.text("user", user)
        options.fields.mode = values.count("mode", mode, 12)
        options.fields.flags = lib.JIFFY_COPY_EXACT if keep_owners else 0
        copy = lib.jiffy_copy_in_tar
        await until_cancelled(
            lambda: call(copy, self._sandbox.pointer, archive.fileno(), name, options.fields)
        )

    async def download_tar(
        self,
        source: Path,
        archive: IO[bytes],
        *,
        limit: Size | None = None,
        exclude: Items | None = None,
        keep_set_id: bool = False,
        timeout: float | None = None,
    ) -> None:
        """Writes a file or a tree as a tar stream, to the descriptor of an open file or pipe."""
        options, name = self._copy_options(exclude, timeout), values.encode("a path", source)
        options.fields.size_limit = values.size("limit", limit)
        options.fields.flags = lib.JIFFY_COPY_EXACT if keep_set_id else 0
        copy = lib.jiffy_copy_out_tar
        await until_cancelled(
            lambda: call(copy, self._sandbox.pointer, name, archive.fileno(), options.fields)
        )

    async def diff(
        self, path: Path, *, exclude: Items | None = None, timeout: float | None = None
    ) -> builtins.list[Change]:
        """What differs from the host's folder, at or below this path in an overlay."""
        found = await self._copy(lib.jiffy_sandbox_diff, self._copy_options(exclude, timeout), path)
        listing = ffi.gc(found, lib.jiffy_free)
        return [Change(_CHANGES[change.kind], text(change.path)) for change in entries(listing)]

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
