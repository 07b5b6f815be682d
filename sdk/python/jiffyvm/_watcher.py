"""Follows the changes in a guest's folder. Carries guest-controlled bytes: their paths."""

import asyncio
from typing import Literal

from ._compatibility import Self
from ._library import Handle, call, lib, text
from ._waiting import Watch, deadline_after, has_passed, mode
from .errors import StateError
from .results import FileEvent

_KINDS: dict[int, Literal["created", "written", "removed", "renamed", "changed"]] = {
    lib.JIFFY_WATCH_CREATED: "created",
    lib.JIFFY_WATCH_WRITTEN: "written",
    lib.JIFFY_WATCH_REMOVED: "removed",
    lib.JIFFY_WATCH_RENAMED: "renamed",
    lib.JIFFY_WATCH_CHANGED: "changed",
}


class AsyncWatcher:
    """What `files.watch` returns. Iterate over it for the changes, from one task at a time."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._is_waiting = False

    async def next(self, timeout: float | None = None) -> FileEvent | None:
        """The next change, or None after `timeout` seconds."""
        deadline = deadline_after(timeout)
        pointer = self._handle.pointer  # held, since the event and the descriptor go with it
        if self._is_waiting:
            raise StateError("another task or thread is already waiting for this watcher")
        self._is_waiting = True
        watch = Watch(lib.jiffy_watch_fd(pointer))
        try:
            if not mode.is_blocking:
                await asyncio.sleep(0)  # or a flood would starve other tasks
            while not (event := call(lib.jiffy_watch_next, pointer, 0)).kind:
                if has_passed(deadline):
                    return None
                await watch.readable(deadline)
            return FileEvent(_KINDS[event.kind], text(event.path))
        finally:
            watch.close()
            self._is_waiting = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> FileEvent:
        event = await self.next()
        assert event
        return event

    def close(self) -> None:
        self._handle.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
