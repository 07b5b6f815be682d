"""Starts the server's VMs, and keeps some of each of the operator's templates ready."""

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
        self._shelves: dict[str, deque[Vm]] = {}  # by source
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
        if template.tenant is not None:  # whose programs would run outside its quotas
            return None
        self.fill(template)
        shelf = self._shelves[template.source]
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
            while len(shelf) < self._settings.warm:
                shelf.append(await self._warm_up(template))
        except JiffyError as error:
            logging.getLogger("jiffyvm").warning("cannot warm %s up: %s", template.name, error)
        finally:
            del self._filling[template.source]

    async def tidy(self) -> None:
        """Stops the VMs that would soon end of themselves."""
        for shelf in list(self._shelves.values()):
            while shelf and time.monotonic() - shelf[0].started > _UNCLAIMED_SECONDS - 120:
                await shelf.popleft().sandbox.stop()

    async def close(self) -> None:
        shelves, self._shelves = self._shelves, {}
        for task in (filling := list(self._filling.values())):
            task.cancel()
        await asyncio.gather(*filling, return_exceptions=True)
        for shelf in shelves.values():
            for vm in shelf:
                await vm.sandbox.stop()
