"""E2B's service filesystem.Filesystem. Carries guest-controlled bytes: names and attributes."""

import contextlib
import dataclasses
import posixpath
import secrets
import stat
from typing import Any

from .._watcher import AsyncWatcher
from ..errors import JiffyError, NotFoundError
from ..results import FileEvent, FileInfo
from ._box import Box
from ._refusals import Refusal
from ._streams import Call, Tell, streaming, unary
from ._usage import timestamp

_TYPES = {"file": "FILE_TYPE_FILE", "folder": "FILE_TYPE_DIRECTORY", "symlink": "FILE_TYPE_SYMLINK"}
_LETTERS = {"file": "-", "folder": "d", "symlink": "L", "other": "?"}
_EVENTS = {
    "created": "EVENT_TYPE_CREATE",
    "written": "EVENT_TYPE_WRITE",
    "removed": "EVENT_TYPE_REMOVE",
    "renamed": "EVENT_TYPE_RENAME",
    "changed": "EVENT_TYPE_CHMOD",
}
_MOST_ENTRIES = 50_000
_MOST_PATH_BYTES = 8 << 20  # of one listing
_MOST_EVENTS = 1000  # in one answer; the rest wait for the next
_MOST_WATCHERS = 32
_LAST_SECOND = 253402300799  # of the year 9999


def clean(name: str) -> str:
    """A protobuf string must be UTF-8."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


async def _describe(box: Box, path: str, info: FileInfo) -> dict[str, Any]:
    owner, group = box.accounts.names(info.uid, info.gid)
    entry = {
        "name": clean(posixpath.basename(path) or path),
        "path": clean(path),
        "type": _TYPES.get(info.type, "FILE_TYPE_UNSPECIFIED"),
        "size": str(min(info.size, (1 << 63) - 1)),
        "mode": info.mode & 0o777,
        "permissions": _LETTERS[info.type] + stat.filemode(info.mode & 0o777)[1:],
        "owner": owner,
        "group": group,
        "modifiedTime": timestamp(min(max(0, info.modified), _LAST_SECOND)),
    }
    if info.type == "symlink":
        entry["isSymlink"] = True
        with contextlib.suppress(JiffyError):  # it may lead nowhere
            target = await box.sandbox.files.resolve(path)
            entry["symlinkTarget"] = clean(target)
            entry["type"] = _TYPES.get((await box.sandbox.files.stat(target)).type, entry["type"])
    return entry


async def _entry(box: Box, path: str) -> dict[str, Any]:
    try:
        info = await box.sandbox.files.stat(path)
    except NotADirectoryError as error:
        raise Refusal(404, str(error)) from None
    await box.accounts.learn(box.sandbox.files, {(info.uid, info.gid)})
    return await _describe(box, path, info)


async def _path(call: Call, field: str = "path") -> str:
    return await call.box.locate(call.fields.get(field, ""), call.user)


async def describe(call: Call) -> object:
    return {"entry": await _entry(call.box, await _path(call))}


async def make_folder(call: Call) -> object:
    path = await _path(call)
    try:
        await call.box.files(call.user).mkdir(path)
    except FileExistsError:
        if (await _entry(call.box, path))["type"] != _TYPES["folder"]:
            raise Refusal(400, f"{path} exists, and is not a directory") from None
        raise
    return {"entry": await _entry(call.box, path)}


async def move(call: Call) -> object:
    source, destination = await _path(call, "source"), await _path(call, "destination")
    await call.box.files(call.user).rename(source, destination)
    return {"entry": await _entry(call.box, destination)}


async def remove(call: Call) -> None:
    call.fields.text("path")  # none would be the whole working folder
    with contextlib.suppress(NotFoundError):
        await call.box.files(call.user).remove(await _path(call))


async def list_folder(call: Call) -> object:
    files = call.box.sandbox.files
    found: list[tuple[str, FileInfo]] = []
    room = _MOST_PATH_BYTES

    async def walk(folder: str, depth: int) -> None:
        nonlocal room
        for info in await files.list(folder, limit=_MOST_ENTRIES):
            found.append((path := posixpath.join(folder, info.name), info))
            room -= len(path)
            if len(found) > _MOST_ENTRIES or room < 0:
                raise Refusal(400, "the listing is too long; ask for less depth")
            if info.type == "folder" and depth > 1:
                with contextlib.suppress(NotFoundError):
                    await walk(path, depth - 1)

    await walk(await _path(call), min(call.fields.number("depth", 1, 0, 1 << 32), 256))
    await call.box.accounts.learn(files, {(info.uid, info.gid) for _, info in found})
    return {"entries": [await _describe(call.box, path, info) for path, info in found]}


@dataclasses.dataclass
class _Watching:
    box: Box
    folder: str
    watcher: AsyncWatcher
    has_entries: bool

    @classmethod
    async def begin(cls, call: Call) -> "_Watching":
        folder, fields = await _path(call), call.fields
        watcher = await call.box.sandbox.files.watch(
            folder, recursive=fields.get("recursive", False)
        )
        return cls(call.box, folder, watcher, fields.get("includeEntry", False))

    async def describe(self, event: FileEvent) -> object:
        described: dict[str, object] = {"name": clean(event.path), "type": _EVENTS[event.kind]}
        if self.has_entries and event.kind not in ("removed", "renamed"):
            with contextlib.suppress(NotFoundError, Refusal):
                described["entry"] = await _entry(self.box, posixpath.join(self.folder, event.path))
        return described


async def watch(call: Call, tell: Tell) -> None:
    watching = await _Watching.begin(call)
    async with watching.watcher as watcher:
        await tell({"start": {}})
        async for event in watcher:
            await tell({"filesystem": await watching.describe(event)})


async def create_watcher(call: Call) -> object:
    watching = await _Watching.begin(call)
    if len(call.box.watchers) >= _MOST_WATCHERS:
        watching.watcher.close()
        raise Refusal(429, f"a sandbox may have {_MOST_WATCHERS} watchers; stop one")
    call.box.watchers[name := secrets.token_hex(8)] = watching
    return {"watcherId": name}


def _find(call: Call) -> _Watching:
    watching: _Watching | None = call.box.watchers.get(call.fields.text("watcherId"))
    if not watching:
        raise Refusal(404, "the watcher was not found; a pause or a restart of the server ends it")
    return watching


async def take_events(call: Call) -> object:
    watching = _find(call)
    await call.box.sandbox.files.exists("/")  # by its answer, the guest has sent what came before
    events: list[object] = []
    while len(events) < _MOST_EVENTS and (event := await watching.watcher.next(0)):
        events.append(await watching.describe(event))
    return {"events": events}


async def remove_watcher(call: Call) -> None:
    _find(call).watcher.close()
    del call.box.watchers[call.fields.text("watcherId")]


ROUTES = [
    unary("/filesystem.Filesystem/Stat", describe),
    unary("/filesystem.Filesystem/MakeDir", make_folder),
    unary("/filesystem.Filesystem/Move", move),
    unary("/filesystem.Filesystem/ListDir", list_folder),
    unary("/filesystem.Filesystem/Remove", remove),
    streaming("/filesystem.Filesystem/WatchDir", watch, {"keepalive": {}}),
    unary("/filesystem.Filesystem/CreateWatcher", create_watcher),
    unary("/filesystem.Filesystem/GetWatcherEvents", take_events),
    unary("/filesystem.Filesystem/RemoveWatcher", remove_watcher),
]
