"""Starts the server's VMs, and keeps some of each template in use ready."""

import asyncio
import contextlib
import dataclasses
import logging
import os
import secrets
import time
from collections import deque

from .._library import call, lib
from .._sandbox import AsyncSandbox, AsyncSnapshot
from .._waiting import in_thread
from ..errors import JiffyError
from ..results import SnapshotInfo
from ._accounts import Accounts
from ._catalog import Catalog, Template
from ._settings import Settings

LABEL = "jiffy-serve"
TYPICAL_COMMAND = ("/bin/bash", "-l", "-c", "/bin/true")

_UNCLAIMED_SECONDS = 3600  # after which a VM ends of itself, in case the server was killed
_REFILL_DELAY = 0.1  # so that a new sandbox's first command goes ahead of it
_MOST_SHELVES = 8


@dataclasses.dataclass
class Vm:
    sandbox: AsyncSandbox
    info: SnapshotInfo
    accounts: Accounts = dataclasses.field(default_factory=Accounts)
    started: float = dataclasses.field(default_factory=time.monotonic)


async def remove(name: str) -> None:
    """Stops a kept sandbox, or forgets one that has ended."""
    with contextlib.suppress(FileNotFoundError):
        await in_thread(lambda: call(lib.jiffy_kept_remove, name.encode()))


class Stock:
    """Each VM is a kept sandbox, and so outlives the server."""

    def __init__(self, settings: Settings, catalog: Catalog, server_id: str) -> None:
        self._settings, self._catalog, self._id = settings, catalog, server_id
        self._shelves: dict[str, deque[Vm]] = {}  # by source; the last one was used last
        self._filling: dict[str, asyncio.Task[None]] = {}
        self._starting = asyncio.Semaphore(2 * len(os.sched_getaffinity(0)))

    def __len__(self) -> int:
        return sum(map(len, self._shelves.values()))

    async def start(self, snapshot: AsyncSnapshot, user: str, cwd: str, rules: list[str]) -> Vm:
        info = snapshot.info
        async with self._starting:
            sandbox = await AsyncSandbox(
                snapshot,
                name=f"i{secrets.token_hex(16)}",  # whoever knows it can reach its public ports
                labels={LABEL: self._id},
                lifetime=_UNCLAIMED_SECONDS,
                allow=rules,
                user=user if user and user != info.user else None,
                cwd=cwd if cwd and cwd != info.cwd else None,
                unsafe_without=self._settings.unsafe_without,
            )
        return Vm(sandbox, info)

    def take(self, template: Template) -> Vm | None:
        """It has the operator's whole allow-list."""
        if template.sandbox_id:  # most snapshots are used once
            return None
        shelf = self._shelves[template.source] = self._shelves.pop(template.source, deque())
        self.fill(template)
        return shelf.popleft() if shelf else None

    def fill(self, template: Template) -> None:
        shelf = self._shelves.setdefault(template.source, deque())
        if template.source not in self._filling and self._settings.warm:
            self._filling[template.source] = asyncio.create_task(self._fill(template, shelf))

    async def _warm_up(self, template: Template) -> Vm:
        snapshot = await self._catalog.open(template)
        vm = await self.start(snapshot, template.user, template.cwd, self._settings.allow)
        try:
            await vm.accounts.read(vm.sandbox.files)
            await vm.sandbox.run(
                TYPICAL_COMMAND, timeout=60, output_limit=1
            )  # takes its page faults
        except BaseException:
            await vm.sandbox.stop()
            raise
        return vm

    async def _fill(self, template: Template, shelf: deque[Vm]) -> None:
        try:
            await asyncio.sleep(_REFILL_DELAY)
            await self.tidy()
            while len(shelf) < self._settings.warm and self._shelves.get(template.source) is shelf:
                shelf.append(await self._warm_up(template))
        except JiffyError as error:
            logging.getLogger("jiffyvm").warning("cannot warm %s up: %s", template.name, error)
        finally:
            del self._filling[template.source]
            while shelf and self._shelves.get(template.source) is not shelf:
                await shelf.pop().sandbox.stop()

    async def tidy(self) -> None:
        """Stops the VMs of templates that have gone or are seldom used, and those that are old."""
        recent = list(self._shelves)[-_MOST_SHELVES:]
        too_old, doomed = time.monotonic() - _UNCLAIMED_SECONDS + 120, []
        for source, shelf in list(self._shelves.items()):
            is_wanted = source in recent and self._catalog.has_source(source)
            while shelf and (not is_wanted or shelf[0].started < too_old):
                doomed.append(shelf.popleft())
            if not is_wanted:
                del self._shelves[source]
        for vm in doomed:
            await vm.sandbox.stop()

    async def close(self) -> None:
        shelves, self._shelves = self._shelves, {}
        for task in (filling := list(self._filling.values())):
            task.cancel()
        await asyncio.gather(*filling, return_exceptions=True)
        for shelf in shelves.values():
            for vm in shelf:
                await vm.sandbox.stop()
