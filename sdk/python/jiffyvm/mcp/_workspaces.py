"""Finds the VM for a tool call: a fresh one, or the one that a workspace's name stands for."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from .._compatibility import Self
from .._pool import AsyncPool
from .._sandbox import AsyncSandbox
from ..errors import JiffyError, LimitError, NotFoundError, StateError


class Workspaces:
    def __init__(self, pool: AsyncPool, most: int, most_calls: int) -> None:
        self.pool = pool
        self.most = most
        self.fresh_calls = asyncio.Semaphore(most_calls)
        self._named: dict[str, AsyncSandbox] = {}
        self._opening = asyncio.Lock()

    def _listing(self) -> str:
        return ", ".join(self._named) or "none"

    def _find(self, name: str) -> AsyncSandbox:
        if name not in self._named:
            raise NotFoundError(f"there is no workspace {name!r}; those open: {self._listing()}")
        return self._named[name]

    async def _open(self, name: str) -> None:
        async with self._opening:
            if name in self._named:
                return
            if not self.most:
                raise LimitError("this server has no workspaces; leave that argument out")
            if len(self._named) >= self.most:
                raise LimitError(f"no more workspaces can open; close one of: {self._listing()}")
            self._named[name] = await self.pool.take()

    @contextlib.asynccontextmanager
    async def use(self, name: str | None, opens: bool = True) -> AsyncIterator[AsyncSandbox]:
        if name is None:
            async with self.fresh_calls, await self.pool.take() as sandbox:
                yield sandbox
            return
        if opens and name not in self._named:
            await self._open(name)
        sandbox = self._find(name)
        try:
            yield sandbox
        except JiffyError as error:
            try:
                await sandbox.check()
            except JiffyError as ending:
                reason = error if isinstance(ending, StateError) else ending
                if self._named.get(name) is sandbox:
                    await self.close(name)
                raise StateError(
                    f"the workspace {name!r} has ended, and all in it is lost: {reason}. "
                    "Its next use starts a new one"
                ) from None
            raise

    async def close(self, name: str) -> None:
        sandbox = self._find(name)
        del self._named[name]
        await sandbox.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        while self._named:
            await self._named.popitem()[1].close()
