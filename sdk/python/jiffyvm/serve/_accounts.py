"""A guest's users and groups. Reads guest-controlled bytes: its /etc/passwd and /etc/group."""

import contextlib
import posixpath

from .._files import AsyncFiles
from ..errors import LimitError, NotFoundError
from ._refusals import Refusal

_MOST_BYTES = 256 << 10


async def _rows(files: AsyncFiles, path: str, width: int) -> list[list[str]]:
    with contextlib.suppress(NotFoundError, LimitError):
        text = (await files.read_bytes(path, limit=_MOST_BYTES)).decode(errors="replace")
        rows = (line.split(":") for line in text.splitlines())
        return [row for row in rows if len(row) >= width and len(row[0]) <= 64][
            ::-1
        ]  # so that the first one counts
    return []


class Accounts:
    """They are read again when one is missing."""

    def __init__(self) -> None:
        self._homes = {"root": "/root", "0": "/root"}
        self._users: dict[str, str] = {}
        self._groups: dict[str, str] = {}

    async def read(self, files: AsyncFiles) -> None:
        users = await _rows(files, "/etc/passwd", 6)
        self._homes = {"root": "/root", "0": "/root"}
        self._homes |= {row[column]: row[5] or "/" for row in users for column in (0, 2)}
        self._users = {row[2]: row[0] for row in users}
        self._groups = {row[2]: row[0] for row in await _rows(files, "/etc/group", 3)}

    async def home(self, files: AsyncFiles, user: str) -> str:
        name = user.partition(":")[0]
        if name not in self._homes:
            await self.read(files)
        if name not in self._homes and not name.isdecimal():
            raise Refusal(401, f"invalid username: the sandbox has no user {name[:64]!r}")
        return posixpath.join("/", self._homes.get(name, "/"))

    async def learn(self, files: AsyncFiles, owners: set[tuple[int, int]]) -> None:
        if any(str(uid) not in self._users or str(gid) not in self._groups for uid, gid in owners):
            await self.read(files)

    def names(self, uid: int, gid: int) -> tuple[str, str]:
        return self._users.get(str(uid), str(uid)), self._groups.get(str(gid), str(gid))
