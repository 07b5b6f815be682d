"""A build's context: the folder of the host that COPY reads, less what .dockerignore names."""

import hashlib
import os
import posixpath
import re
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path

from e2b_dockerfile_utils import PatternMatcher

from ..errors import InvalidError, NotFoundError
from ._placing import has_wildcard


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise InvalidError(f"{path} is not UTF-8; save it as that") from None
    if "\0" in text:
        raise InvalidError(f"{path} has NUL bytes, as UTF-16 has; save it as UTF-8")
    return text


class Context:
    """Its paths are relative, with no link before their last name. Nothing outside it is read."""

    def __init__(self, folder: Path, dockerfile: Path) -> None:
        self.root = folder.resolve()
        lists = (
            Path(f"{dockerfile}.dockerignore"),
            folder / ".containerignore",
            folder / ".dockerignore",
        )
        found = next((path for path in lists if path.is_file()), None)
        try:
            self._ignored = PatternMatcher(read_text(found).split("\n") if found else [])
        except ValueError as error:
            raise InvalidError(f"{found}: {error}") from None

    def _is_hidden(self, path: str) -> bool:
        return path != "." and self._ignored.matches(path)

    def _is_gone(self, path: str) -> bool:
        """A hidden folder stays for the sake of what a pattern with ! brings back below it."""
        return self._is_hidden(path) and not any(self.below(path))

    def is_folder(self, path: str) -> bool:
        return stat.S_ISDIR((self.root / path).lstat().st_mode)

    def find(self, pattern: str) -> list[tuple[str, str]]:
        """The name of each match, and the path that it leads to."""
        inside = posixpath.normpath("/" + pattern.lstrip("/"))[1:] or "."
        matches = [inside] if os.path.lexists(self.root / inside) else []
        if not matches and has_wildcard(inside):
            wildcard = re.sub(r"\*+", "*", inside).replace("[^", "[!")  # as Go matches
            matches = sorted(str(each.relative_to(self.root)) for each in self.root.glob(wildcard))
        found = []
        for match in (match for match in matches if not self._is_gone(match)):
            target = Path(os.path.realpath(self.root / match))
            if not target.is_relative_to(self.root) or not target.exists():
                raise InvalidError(f"{match} is a link to nothing inside the context")
            if not self._is_gone(path := str(target.relative_to(self.root))):
                found.append((posixpath.basename(match), path))
        if not found and not has_wildcard(inside):
            cause = "is left out by .dockerignore" if matches else "is not in the context"
            raise NotFoundError(f"{pattern} {cause}")
        return found

    def below(self, path: str) -> Iterator[str]:
        """All that is in a folder, each folder ahead of its contents."""
        if not self.is_folder(path) or (
            self._is_hidden(path) and not self._ignored.may_match_under(path)
        ):
            return
        for name in sorted(os.listdir(self.root / path)):
            if not self._is_gone(child := posixpath.normpath(f"{path}/{name}")):
                yield child
                yield from self.below(child)

    def fingerprint(self, path: str) -> str:
        """Of names, modes and contents. As in Docker, times do not count."""
        total = hashlib.sha256()
        for each in (path, *self.below(path)):
            mode, contents = (self.root / each).lstat().st_mode, ""
            if stat.S_ISLNK(mode):
                contents = os.readlink(self.root / each)
            elif stat.S_ISREG(mode):
                with (self.root / each).open("rb") as file:
                    while piece := file.read(1 << 20):
                        total.update(piece)
                    contents = str(file.tell())
            total.update(ascii((each, mode, contents)).encode())
        return total.hexdigest()

    def pack(self, path: str, name: str, archive: tarfile.TarFile) -> None:
        """A file under that name, or a folder's contents."""
        entries = {each: posixpath.relpath(each, path) for each in self.below(path)}
        for each, entry in (entries if self.is_folder(path) else {path: name}).items():
            archive.add(self.root / each, entry, recursive=False, filter=_without_devices)


def _without_devices(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if entry.isdev() else entry
