"""Finds the VM for a tool call: a fresh one, or the one that a workspace's name stands for."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from .._compatibility import Self
from .._pool import AsyncPool
from .._sandbox import AsyncSandbox, AsyncSnapshot
from ..errors import InvalidError, JiffyError, LimitError, NotFoundError, StateError
from ..options import CloneOptions

MAIN = "main"

_MOST_CHECKPOINTS = 8  # of each workspace

Opener = Callable[[], Awaitable[AsyncSandbox]]


class Workspaces:
    """With a pool, a call that names no workspace gets a fresh VM.

    Otherwise it gets the workspace MAIN, which the opener gives: ports, a writable volume and a
    kept sandbox can belong to only one VM. Either opens in the background.
    """

    def __init__(
        self, source: AsyncPool | Opener, options: CloneOptions, most: int, most_calls: int
    ) -> None:
        self.most = most
        self.has_main = not isinstance(source, AsyncPool)
        self.fresh_calls = asyncio.Semaphore(most_calls)
        self._source = source
        self._options = options
        self._named: dict[str, AsyncSandbox] = {}
        self._checkpoints: dict[str, dict[str, AsyncSnapshot]] = {}
        self._opening = asyncio.Lock()

    def describe(self) -> list[str]:
        if self.has_main:
            return [
                f"A call that names no workspace goes to {MAIN!r}, a Linux VM that lasts.",
                f"fork_workspace makes others; {self.most} may be open.",
            ]
        sharing = f"Calls that name the same workspace share one VM; {self.most} may be open."
        fresh = "Each call gets a fresh Linux VM, which is then thrown away."
        return [fresh, sharing] if self.most else [fresh]

    def lasting(self, name: str | None) -> str:
        """For a call that would be of no use in a fresh VM."""
        if name is None and not self.has_main:
            raise InvalidError("this needs a workspace; give any name to open one")
        return name or MAIN

    async def pool(self) -> AsyncPool | None:
        await asyncio.shield(self._preparing)
        return self._source if isinstance(self._source, AsyncPool) else None

    def _listing(self) -> str:
        return ", ".join(self._named) or "none"

    def _find(self, name: str) -> AsyncSandbox:
        if name not in self._named:
            raise NotFoundError(f"there is no workspace {name!r}; those open: {self._listing()}")
        return self._named[name]

    def _check_room(self) -> None:
        if not self.most:
            raise LimitError("this server has no workspaces; leave that argument out")
        if len(self._named) - (self.has_main and MAIN in self._named) >= self.most:
            raise LimitError(f"no more workspaces can open; close one of: {self._listing()}")

    async def _open(self, name: str) -> None:
        async with self._opening:
            if name in self._named:
                return
            if isinstance(self._source, AsyncPool):
                self._check_room()
                self._named[name] = await self._source.take()
            elif name == MAIN:
                self._named[name] = await self._source()

    @contextlib.asynccontextmanager
    async def use(self, name: str | None, opens: bool = True) -> AsyncIterator[AsyncSandbox]:
        if (pool := await self.pool()) and name is None:
            async with self.fresh_calls, await pool.take() as sandbox:
                yield sandbox
            return
        name = name or MAIN
        if (opens or self.has_main) and name not in self._named:
            await self._open(name)
        sandbox = self._find(name)
        try:
            yield sandbox
        except JiffyError as error:
            try:
                await sandbox.check()
            except JiffyError as ending:
                reason = error if isinstance(ending, StateError) else ending
                if self._named.get(name) is not sandbox:
                    raise StateError(
                        f"{name!r} was closed or rolled back under this call"
                    ) from None
                await self.close(name)
                raise StateError(
                    f"the workspace {name!r} has ended, and all in it is lost: {reason}. "
                    "Its next use starts a new one"
                ) from None
            raise

    async def abandon(self, sandbox: AsyncSandbox) -> None:
        """Ends a call that the guest holds up. The operator's kept sandbox is not ours to end."""
        if not sandbox._is_kept:
            await sandbox.close()

    async def fork(self, name: str, new_name: str) -> None:
        async with self.use(name) as sandbox, self._opening:
            if new_name in self._named:
                raise InvalidError(f"the workspace {new_name!r} is open; choose another name")
            self._check_room()
            self._named[new_name] = await sandbox.fork()

    async def checkpoint(self, name: str, label: str) -> None:
        async with self.use(name) as sandbox:
            if sandbox._is_kept:
                raise StateError("the user's own sandbox is never rolled back; work in a fork")
            saved = self._checkpoints.setdefault(name, {})
            if label not in saved and len(saved) >= _MOST_CHECKPOINTS:
                raise LimitError(
                    f"it has all the checkpoints it can; replace one of: {', '.join(saved)}"
                )
            saved[label] = await sandbox.checkpoint()

    async def roll_back(self, name: str, label: str) -> None:
        async with self._opening:
            old, saved = self._find(name), self._checkpoints.get(name, {})
            if label not in saved:
                raise NotFoundError(
                    f"it has no checkpoint {label!r}; it has: {', '.join(saved) or 'none'}"
                )
            options = self._options.copy()
            if name == MAIN and options.get("publish"):
                ports = (await old.statistics()).ports
                options["publish"] = [f"{each.address}:{each.host}:{each.guest}" for each in ports]
                await old.close()  # which frees them
            else:
                options["publish"] = None
            self._named[name] = await AsyncSandbox(saved[label], **options)
            await old.close()

    async def close(self, name: str) -> None:
        sandbox = self._find(name)
        del self._named[name]
        self._checkpoints.pop(name, None)
        await sandbox.close()

    async def _prepare(self) -> None:
        await (self._source if isinstance(self._source, AsyncPool) else self._open(MAIN))

    async def __aenter__(self) -> Self:
        self._preparing = asyncio.create_task(self._prepare())
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            pool = await self.pool()  # whose failure the operator must hear of too
        finally:
            while self._named:
                await self._named.popitem()[1].close()
        if pool:
            await pool.close()
