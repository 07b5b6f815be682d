"""The life of every sandbox, within each tenant's quotas.

The server ends or pauses a sandbox at its time. Its keeper does so a little later, in case the
server is down then.
"""

import asyncio
import contextlib
import dataclasses
import logging
import sqlite3
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Coroutine, Iterator
from typing import Any

from .._sandbox import AsyncSandbox, AsyncSnapshot
from .._vms import vms
from .._waiting import in_thread
from ..errors import HostError, IncompatibleError, JiffyError, SystemCallError
from ..options import UpdateOptions
from . import _stock
from ._accounts import Accounts
from ._box import Box, Record, new_token
from ._catalog import Catalog, Template
from ._refusals import Refusal
from ._settings import Settings
from ._stock import LABEL, Stock, Vm
from ._store import Store

DEFAULT_TIMEOUT = 300

_GRACE_SECONDS = 10
_ROUND_SECONDS = 60  # between two looks for VMs that have ended of themselves

_OWN_TROUBLES = (HostError, IncompatibleError, SystemCallError)  # which say nothing of a sandbox

log = logging.getLogger("jiffyvm")


class Fleet:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings, self._store = settings, store
        self.catalog = Catalog(settings, store)
        self.stock = Stock(settings, self.catalog, store.id)
        self.boxes: dict[str, Box] = {}
        self._coming: defaultdict[str, list[int]] = defaultdict(list)  # the memory of each VM
        self._storing: defaultdict[str, int] = defaultdict(int)
        self._chores: set[asyncio.Task[None]] = set()

    def in_background(self, chore: Coroutine[Any, Any, None]) -> None:
        self._chores.add(task := asyncio.create_task(chore))
        task.add_done_callback(self._chores.discard)

    async def _recover(self, record: Record, kind: str | None) -> None:
        try:
            sandbox = await AsyncSandbox.attach(record.id)
        except JiffyError as error:
            if kind or isinstance(error, _OWN_TROUBLES):
                log.warning("cannot reach %s, which is left as it is: %s", record.id, error)
            else:
                await _stock.remove(record.id)
                self._store.remove("sandbox", record.id)
            return
        if record.is_paused and kind != "hibernated":  # the server was killed as it resumed this
            record.started, record.end_at = time.time(), time.time() + DEFAULT_TIMEOUT
        record.is_paused = kind == "hibernated"
        self.boxes[record.id] = box = Box(record, sandbox, Accounts())
        self._set_timer(box)

    async def open(self) -> None:
        """Finds the sandboxes of an earlier run again, and stops the VMs that nobody was given."""
        found = {vm.id: vm for vm in vms()}
        for record in (Record(**body) for body in self._store.all("sandbox")):
            vm = found.pop(record.id, None)
            await self._recover(record, vm.kind if vm else None)
        for vm in found.values():
            if vm.labels.get(LABEL) == self._store.id:
                await _stock.remove(vm.id)
        self.in_background(self._make_rounds())

    async def close(self) -> None:
        for task in self._chores:
            task.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)
        await self.stock.close()

    async def _make_rounds(self) -> None:
        while True:
            for template in self.catalog.shared.values():
                self.stock.fill(template)
            await asyncio.sleep(_ROUND_SECONDS)
            try:
                await self.stock.tidy()
                for box in list(self.boxes.values()):
                    await self.is_running(box)
            except (JiffyError, sqlite3.Error) as error:
                log.warning("cannot tidy up: %s", error)

    def of(self, tenant: str) -> list[Box]:
        return [box for box in self.boxes.values() if box.record.tenant == tenant]

    def find(self, tenant: str, name: str) -> Box:
        """Another tenant's is no different from none."""
        box = self.boxes.get(name)
        if not box or box.record.tenant != tenant:
            raise Refusal(404, f"sandbox {name[:64]!r} not found")
        return box

    @contextlib.contextmanager
    def room_to_run(self, tenant: str, memory: int) -> Iterator[None]:
        running = [box.record.memory for box in self.of(tenant) if not box.record.is_paused]
        sizes, settings = [*running, *self._coming[tenant], memory], self.settings
        if len(sizes) > settings.max_sandboxes:
            raise Refusal(429, f"this key may have {settings.max_sandboxes} sandboxes running")
        if sum(sizes) > settings.max_memory:
            raise Refusal(
                429, f"this key's sandboxes may have {settings.max_memory >> 20} MiB in all"
            )
        self._coming[tenant].append(memory)
        try:
            yield
        finally:
            self._coming[tenant].remove(memory)

    @contextlib.contextmanager
    def room_to_store(self, tenant: str, count: int = 1) -> Iterator[None]:
        """One that will pause by itself counts from the start, since that cannot be refused."""
        boxes = sum(box.record.is_paused or box.record.auto_pause for box in self.of(tenant))
        stored = boxes + len(self.catalog.of(tenant)) + self._storing[tenant]
        if count and stored + count > (most := self.settings.max_stored):
            raise Refusal(
                429, f"this key may have {most} templates, snapshots and sandboxes that pause"
            )
        self._storing[tenant] += count
        try:
            yield
        finally:
            self._storing[tenant] -= count

    def save(self, box: Box) -> None:
        if box.record.id in self.boxes:
            self._store.put("sandbox", box.record.id, vars(box.record))

    def _set_timer(self, box: Box) -> None:
        if box.timer:
            box.timer.cancel()
        if not box.record.is_paused:
            left = box.record.end_at - time.time()
            box.timer = asyncio.get_running_loop().call_later(
                left, lambda: self.in_background(self._expire(box))
            )

    async def _expire(self, box: Box) -> None:
        async with box.lock:
            if box.record.is_paused or box.record.id not in self.boxes:
                return
            try:
                if box.record.end_at > time.time():  # it has been given longer meanwhile
                    self._set_timer(box)
                elif box.record.auto_pause:
                    await self._pause(box)
                else:
                    await self.kill(box)
            except JiffyError as error:
                log.warning("cannot pause or end %s at its time: %s", box.record.id, error)

    async def _give_time(self, box: Box, seconds: int, **changes: Any) -> None:
        options: UpdateOptions = {"lifetime": seconds + _GRACE_SECONDS}
        options["on_lifetime"] = "hibernate" if box.record.auto_pause else "stop"
        await box.sandbox.update(**options, **changes)
        box.record.end_at = time.time() + seconds

    async def _claim(self, vm: Vm, record: Record, rules: list[str] | None) -> Box:
        info, record.id = vm.info, vm.sandbox.id
        record.cpus, record.memory, record.disk_size = info.cpus, info.memory_size, info.disk_size
        record.user, record.cwd = record.user or info.user, record.cwd or info.cwd
        record.created = record.started = time.time()
        box = Box(record, vm.sandbox, vm.accounts)
        try:  # with no idle limit, `on_idle` only has it hibernate when the host shuts down
            labels = {"tenant": record.tenant}
            await self._give_time(
                box, record.timeout, allow=rules, labels=labels, on_idle="hibernate"
            )
            self._store.put("sandbox", record.id, vars(record))
        except BaseException:
            await vm.sandbox.stop()
            raise
        self.boxes[record.id] = box
        self._set_timer(box)
        return box

    async def _start(self, snapshot: AsyncSnapshot, record: Record) -> Box:
        vm = await self.stock.start(snapshot, record.user, record.cwd, record.rules)
        return await self._claim(vm, record, None)

    async def create(self, template: Template, snapshot: AsyncSnapshot, record: Record) -> Box:
        with (
            self.room_to_run(record.tenant, snapshot.info.memory_size),
            self.room_to_store(record.tenant, record.auto_pause),
        ):
            if vm := self.stock.take(template):
                with contextlib.suppress(JiffyError):  # it may have ended while it waited
                    is_narrower = record.rules != self.settings.allow
                    return await self._claim(vm, record, record.rules if is_narrower else None)
            return await self._start(snapshot, record)

    async def fork(self, parent: Record, snapshot: AsyncSnapshot, timeout: int) -> Box:
        record = Record(**dataclasses.asdict(parent))
        record.token, record.traffic_token = new_token(), new_token()
        record.timeout, record.request_key, record.is_paused = timeout, None, False
        with (
            self.room_to_run(record.tenant, record.memory),
            self.room_to_store(record.tenant, record.auto_pause),
        ):
            return await self._start(snapshot, record)

    @contextlib.asynccontextmanager
    async def changing(self, box: Box, must_run: bool = True) -> AsyncIterator[None]:
        async with box.lock:
            self.find(box.record.tenant, box.record.id)
            if must_run and box.record.is_paused:
                raise Refusal(409, "the sandbox is paused; connect to it first")
            try:
                yield
            except JiffyError:
                await self._settle(box)
                self.find(box.record.tenant, box.record.id)
                raise

    async def _extend(self, box: Box, seconds: int) -> None:
        if (
            time.time() + seconds
            > box.record.started + (most := self.settings.max_lifetime) + _GRACE_SECONDS
        ):
            raise Refusal(400, f"a sandbox may run for {most} s without a pause on this server")
        await self._give_time(box, seconds)
        self.save(box)
        self._set_timer(box)

    async def set_timeout(self, box: Box, seconds: int) -> None:
        async with self.changing(box):
            await self._extend(box, seconds)

    async def connect(self, box: Box, seconds: int) -> bool:
        """Resumes it, or gives it at least this long. Returns whether it was paused."""
        async with self.changing(box, must_run=False):
            record = box.record
            if not record.is_paused:
                left = int(record.started + self.settings.max_lifetime - time.time())
                if time.time() + min(seconds, left) > record.end_at:
                    await self._extend(box, min(seconds, left))
                return False
            with self.room_to_run(record.tenant, record.memory):
                await self._give_time(box, seconds)
                record.is_paused, record.started, box.is_open = False, time.time(), True
            self._set_timer(box)
            self.save(box)
            return True

    async def _pause(self, box: Box) -> None:
        await box.shut_out()
        try:
            if not (await box.sandbox.statistics()).hibernated:
                await box.sandbox.update(lifetime=DEFAULT_TIMEOUT, on_lifetime="hibernate")
                await box.sandbox.hibernate()
        except JiffyError:  # it goes on running, as on a full disk
            box.is_open = True
            box.record.end_at = max(box.record.end_at, time.time() + _ROUND_SECONDS)
            self._set_timer(box)
            await self._give_time(box, int(box.record.end_at - time.time()))
            raise
        self._note_pause(box)

    def _note_pause(self, box: Box) -> None:
        box.record.is_paused, box.record.end_at = True, time.time()
        self.save(box)
        self._store.make_durable()

    async def pause(self, box: Box) -> None:
        async with self.changing(box):
            with self.room_to_store(box.record.tenant, not box.record.auto_pause):
                await self._pause(box)

    async def kill(self, box: Box) -> None:
        """It waits for no lock, since a guest can hold up whoever has that."""
        box.is_open = False
        try:
            await box.sandbox.stop()
        finally:
            self.boxes.pop(box.record.id, None)
            await box.shut_out()
        self._store.remove("sandbox", box.record.id)

    async def _settle(self, box: Box) -> None:
        """With its lock. Follows one that has ended, or that its keeper has hibernated."""
        try:
            await box.sandbox.check()
        except _OWN_TROUBLES:
            return
        except JiffyError:
            if all(
                vm.kind != "hibernated" for vm in await in_thread(vms) if vm.id == box.record.id
            ):
                await self.kill(box)
            elif not box.record.is_paused:
                await box.shut_out()
                self._note_pause(box)

    async def is_running(self, box: Box) -> bool:
        """Asks its keeper, unless a change is under way."""
        if box.is_open and not box.lock.locked():
            async with box.lock:
                await self._settle(box)
        return box.is_open
