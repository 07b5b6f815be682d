"""Puts files into a step's VM. What comes from another VM passes through here unread."""

import contextlib
import dataclasses
import fnmatch
import io
import posixpath
import secrets
import tarfile
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from typing import IO

from .._files import AsyncFiles
from ..errors import JiffyError, NotFoundError

_SECONDS = 3600  # for one copy
_MOST_BYTES = "32G"
_NOT_ON_DISK = ("/proc", "/sys", "/dev")


@dataclasses.dataclass(frozen=True)
class Manner:
    """The flags of a COPY."""

    owner: str | None = None  # default: root, or what another stage's or an archive's files have
    mode: int | None = None


def has_wildcard(pattern: str) -> bool:
    return any(sign in pattern for sign in "*?[")


async def is_folder(files: AsyncFiles, path: str) -> bool:
    with contextlib.suppress(NotFoundError):
        return (await files.stat(await files.resolve(path))).type == "folder"
    return False


async def unpack(files: AsyncFiles, archive: IO[bytes], folder: str, manner: Manner) -> None:
    await files.upload_tar(
        archive,
        folder,
        user=manner.owner or "0:0",
        mode=manner.mode,
        keep_owners=not manner.owner,
        timeout=_SECONDS,
    )


async def place(
    files: AsyncFiles, pack: Callable[[tarfile.TarFile], object], folder: str, manner: Manner
) -> None:
    with tempfile.TemporaryFile() as file:
        with tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT) as archive:
            pack(archive)
        file.seek(0)
        await unpack(files, file, folder, Manner(manner.owner or "0:0", manner.mode))


async def make_folder(files: AsyncFiles, path: str, owner: str | None) -> None:
    """Unlike mkdir, this can give it to any user."""
    if not await is_folder(files, path):
        await place(files, lambda archive: None, path, Manner(owner, 0o755))


def pack_text(archive: tarfile.TarFile, name: str, text: str, mode: int = 0o644) -> None:
    entry, data = tarfile.TarInfo(name), text.encode()
    entry.size, entry.mode, entry.mtime = len(data), mode, int(time.time())
    archive.addfile(entry, io.BytesIO(data))


async def _with_all_below(files: AsyncFiles, folders: list[str]) -> list[str]:
    found = [each for each in folders if await is_folder(files, each)]
    for folder in found:  # which grows meanwhile
        found += [
            posixpath.join(folder, each.name)
            for each in await files.list(folder)
            if each.type == "folder"
        ]
    return found


async def expand(files: AsyncFiles, pattern: str, is_deep: bool = False) -> list[str]:
    """The guest's paths that match. If it `is_deep`, ** stands for any number of folders."""
    found = ["/"]
    pattern = posixpath.normpath("/" + pattern)
    for part in filter(None, (pattern.removesuffix("/**") if is_deep else pattern).split("/")):
        if is_deep and part == "**":
            found = list(dict.fromkeys(await _with_all_below(files, found)))
            continue
        if not has_wildcard(part):
            found = [posixpath.join(folder, part) for folder in found]
            continue
        listings = [
            (each, await files.list(each)) for each in found if await is_folder(files, each)
        ]
        found = [
            posixpath.join(folder, entry.name)
            for folder, entries in listings
            for entry in entries
            if fnmatch.fnmatchcase(entry.name, part.replace("[^", "[!"))
        ]
    return [path for path in found if path not in _NOT_ON_DISK and await files.exists(path)]


async def carry(
    origin: AsyncFiles, source: str, files: AsyncFiles, folder: str, name: str, manner: Manner
) -> None:
    """A folder's contents into `folder`, or a file into that under `name`."""
    source = await origin.resolve(source)
    is_tree = await is_folder(origin, source)
    with tempfile.TemporaryFile() as file:
        await origin.download_tar(
            f"{source}/." if is_tree else source,
            file,
            limit=_MOST_BYTES,
            exclude=_NOT_ON_DISK if source == "/" else None,
            keep_set_id=True,
            timeout=_SECONDS,
        )
        file.seek(0)
        if is_tree or name == posixpath.basename(source):
            await unpack(files, file, folder, manner)
            return
        await make_folder(files, folder, manner.owner or "0:0")
        draft = f"/.jiffy-copy-{secrets.token_hex(8)}"
        await unpack(files, file, draft, manner)
        await files.rename(f"{draft}/{posixpath.basename(source)}", posixpath.join(folder, name))
        await files.remove(draft)


@contextlib.asynccontextmanager
async def set_aside(files: AsyncFiles, path: str) -> AsyncIterator[None]:
    """Frees a path for what RUN --mount puts there, and afterwards makes it as it was."""
    aside, missing = f"/.jiffy-aside-{secrets.token_hex(8)}", []
    if existed := await files.exists(path):
        await files.rename(path, aside)
    parent = posixpath.dirname(path)
    while not await files.exists(parent):
        missing.append(parent)
        parent = posixpath.dirname(parent)
    yield
    with contextlib.suppress(NotFoundError):
        await files.remove(path)
    if existed:
        await files.rename(aside, path)
    for folder in missing:
        with contextlib.suppress(JiffyError):
            if not await files.list(folder):
                await files.remove(folder)
