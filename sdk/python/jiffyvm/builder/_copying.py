"""COPY and ADD: finds their sources, and decides where each goes."""

import dataclasses
import posixpath
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from .._files import AsyncFiles
from ..errors import InvalidError, NotFoundError
from . import _placing as placing
from ._placing import Manner, has_wildcard
from ._steps import Stage, Steps

if TYPE_CHECKING:  # it needs the parser, which the server does without
    from ._context import Context

# How gzip, bzip2, xz and zstd begin, and where a plain tar file says what it is.
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ\0", b"\x28\xb5\x2f\xfd")
_TAR_MAGIC = slice(257, 262)


def manner_of(flags: Mapping[str, str]) -> Manner:
    owner, mode = flags.get("chown") or None, flags.get("chmod")
    if owner and owner.isdecimal():
        owner = f"{owner}:{owner}"
    if mode and (len(mode) > 5 or mode.strip("01234567") or not 0 < int(mode, 8) <= 0o7777):
        raise InvalidError(f"--chmod takes an octal mode such as 755, not {mode!r}")
    return Manner(owner, int(mode, 8) if mode else None)


@dataclasses.dataclass
class Copy:
    steps: Steps
    origin: "Context | Stage"
    sources: Sequence[str]
    destination: str  # absolute, and with a slash at its end if it must be a folder
    manner: Manner = dataclasses.field(default_factory=Manner)
    texts: Mapping[str, str] = dataclasses.field(default_factory=dict)  # here-documents
    unpacks: bool = False

    def _found(self, context: "Context") -> list[tuple[str, str]]:
        return [match for source in self.sources for match in context.find(source)]

    def inputs(self) -> object:
        """All that its result depends on."""
        if isinstance(self.origin, Stage):
            contents: object = self.origin.snapshot.info.checksum, self.sources
        else:
            contents = [
                (name, self.origin.fingerprint(path)) for name, path in self._found(self.origin)
            ]
        return (
            contents,
            self.texts,
            self.destination,
            dataclasses.astuple(self.manner),
            self.unpacks,
        )

    async def _target(self, files: AsyncFiles, name: str, count: int) -> tuple[str, str]:
        """The folder and the name for one of `count` files."""
        if self.destination.endswith("/") or await placing.is_folder(files, self.destination):
            return self.destination, name
        if count > 1:
            raise InvalidError("with several sources, the destination must end with a slash")
        return posixpath.split(self.destination)

    async def _try_to_unpack(self, context: "Context", files: AsyncFiles, path: str) -> bool:
        with (context.root / path).open("rb", buffering=0) as file:
            head = file.read(_TAR_MAGIC.stop)
            is_tar = head[_TAR_MAGIC] == b"ustar"
            if not is_tar and not head.startswith(_COMPRESSED):
                return False
            file.seek(0)
            try:
                await placing.unpack(files, file, self.destination, self.manner)
            except InvalidError:
                if is_tar or ".tar" in path or path.endswith(".tgz"):
                    raise
                return False  # it is compressed, but no archive
        return True

    async def _from_context(self, context: "Context", files: AsyncFiles) -> None:
        found = self._found(context)
        if self.sources and not found:
            self.steps.say(f"nothing in the context matches {' '.join(self.sources)}")
        for name, path in found:
            if context.is_folder(path):
                folder = self.destination
            elif not (context.root / path).is_file():
                raise InvalidError(f"{path} is neither a file nor a folder")
            elif self.unpacks and await self._try_to_unpack(context, files, path):
                continue
            else:
                folder, name = await self._target(files, name, len(found))
            await placing.place(files, partial(context.pack, path, name), folder, self.manner)

    async def _from_stage(self, origin: AsyncFiles, files: AsyncFiles) -> None:
        found = []
        for source in self.sources:
            found += (matches := await placing.expand(origin, source))
            if not matches and not has_wildcard(source):
                raise NotFoundError(f"{source} is not in the stage or image that --from names")
        await self.carry(origin, found, files)

    async def carry(self, origin: AsyncFiles, found: list[str], files: AsyncFiles) -> None:
        """These paths of a guest's, in place of the sources."""
        for path in found:
            folder, name = self.destination, ""
            if not await placing.is_folder(origin, path):
                folder, name = await self._target(files, posixpath.basename(path), len(found))
            await placing.carry(origin, path, files, folder, name, self.manner)

    async def make(self, files: AsyncFiles) -> None:
        if isinstance(self.origin, Stage):
            async with self.steps.clone(self.origin) as other:
                await self._from_stage(other.files, files)
        else:
            await self._from_context(self.origin, files)
        for name, text in self.texts.items():
            folder, name = await self._target(files, name, len(self.texts) + len(self.sources))
            pack = partial(placing.pack_text, name=name, text=text)
            await placing.place(files, pack, folder, self.manner)
